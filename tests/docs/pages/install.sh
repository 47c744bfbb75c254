# A clone of the working tree, whose builds find all of the library in the cache that the main build has filled.
# For that they need the main build's options, and like it must lie directly within their sources.
grep -q '^CMAKE_CXX_COMPILER_LAUNCHER.*ccache' "$BUILD/CMakeCache.txt" ||
  skip "it builds Weft three times, so the main build must use ccache, as in .ci/run"
export CCACHE_BASEDIR=$SCRATCH TMPDIR=$SCRATCH CMAKE_TOOLCHAIN_FILE=$SCRATCH/options.cmake
export CMAKE_GENERATOR="Unix Makefiles" CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
options='WEFT_(CUDA|WERROR)|CMAKE_(BUILD_TYPE|CUDA_ARCHITECTURES|(CXX|CUDA)_(COMPILER|COMPILER_LAUNCHER|FLAGS))'
sed -nE "s/^($options):[A-Z]+=(.*)/set(\1 \"\6\" CACHE STRING \"\")/p" "$BUILD/CMakeCache.txt" >"$CMAKE_TOOLCHAIN_FILE"
replace 'GIT_TAG main' "& SOURCE_DIR $SCRATCH/fetched BINARY_DIR $SCRATCH/fetched/build PATCH_COMMAND mkdir -p build"

mkdir weft && cd weft
git -C "$ROOT" ls-files -zco --exclude-standard -- ':!tests' | tar -C "$ROOT" --null -T - -c | tar -x
git init -q -b main && git add . && git -c user.name=test -c user.email= commit -qm "The working tree"
ln -s "$BUILD" build
replace /path/to/weft "$PWD"
replace /opt/weft "$SCRATCH/prefix"

# Nothing of the checkout's is within reach, and nothing is installed on this machine.
unset PYTHONPATH
PATH=${PATH#*:}
replace 'sudo apt install' 'apt-get install --simulate'
