// Every op that a graph can hold. Each is a function that checks its arguments and adds a node.
#pragma once

#include "weft/ops/attention/attention.h"
#include "weft/ops/convolution/convolution.h"
#include "weft/ops/dropout/dropout.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/group_norm/group_norm.h"
#include "weft/ops/indexing/indexing.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/loss/loss.h"
#include "weft/ops/matmul/matmul.h"
#include "weft/ops/norm/norm.h"
#include "weft/ops/reduce/reduce.h"
#include "weft/ops/rotary/rotary.h"
#include "weft/ops/sequence/sequence.h"
#include "weft/ops/softmax/softmax.h"
