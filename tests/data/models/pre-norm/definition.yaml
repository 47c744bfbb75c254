# mBART is BART with pre-norm layers.
extends: bart
let: {normalize_before: true}
