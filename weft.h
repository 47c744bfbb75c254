// Everything that a program needs to use Weft.
#pragma once

#include "weft/formats/graph_files.h"
#include "weft/formats/safetensors.h"
#include "weft/graph/layer.h"
#include "weft/graph/stored_op.h"
#include "weft/memory/pin.h"
#include "weft/memory/tensor.h"
#include "weft/models/engine.h"
#include "weft/ops/compile.h"
#include "weft/ops/graph_attention/graph_attention.h"
#include "weft/ops/ops.h"
#include "weft/ops/training/differentiate.h"
#include "weft/runtime/error.h"
#include "weft/tasks/model.h"
#include "weft/tasks/nodes/sampler.h"
#include "weft/tasks/training/job.h"
#include "weft/tasks/training/trainer.h"
