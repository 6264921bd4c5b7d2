#pragma once

// Modules, and all the ready-made ones.
#include <gradfuse/training/functions.h>
#include <gradfuse/training/init.h>
#include <gradfuse/training/layers.h>
#include <gradfuse/training/module.h>
#include <gradfuse/training/sequences.h>
