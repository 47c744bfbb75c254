"""Runs and trains Transformer models. Everything here is the C++ library's, under the same names."""

from weft._weft import *
from weft._weft import version

__version__ = version
