#pragma once

// Modules, and all the ready-made ones.
#include <gradfuse/init.h>
#include <gradfuse/layers.h>
#include <gradfuse/module.h>
#include <gradfuse/sequences.h>
