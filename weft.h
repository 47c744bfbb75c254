// Everything that a program needs to use Weft.
#pragma once

#include "weft/formats/safetensors.h"
#include "weft/memory/tensor.h"
#include "weft/runtime/error.h"
#include "weft/tasks/model.h"
