#pragma once

// What an operation that is made of others is written with.
#include <gradfuse/ops.h>

#include <cmath>

#include "core/dtype.h"
#include "ir/view.h"
#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/pointwise.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"
