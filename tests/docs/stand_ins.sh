# What every page's samples start with, and the functions that pages/PAGE.sh may call or replace.
export DATA=$ROOT/tests/data
export PYTHONPATH=$BUILD/python OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1
ln -s "$ROOT/tests/docs/bin/weft" run
git -C "$ROOT" ls-files -zco --exclude-standard examples | tar -C "$ROOT" --null -T - -c | tar -x

skip() {
  echo "$1"
  exit 77
}

# replace PATTERN TEXT: in all later samples, as by `sed -E`.
edits=(-e "s|\b8080\b|$PORT|g")
replace() { edits+=(-e "s~$1~$2~g"); }
replace 'cuda:0,cuda:1' 'cpu,cpu'
replace '(--device |device: |")cuda(:0)?\b' '\1cpu'

save() {
  mkdir -p "$(dirname "$1")"
  printf %s "$2" | sed -E "${edits[@]}" >"$1"
}

# stand_in NAME CHECKPOINT: a tiny model of tests/data, in place of a large one.
stand_in() {
  mkdir -p "$(dirname "$1")"
  cp -r "$DATA/$2" "$1"
}

# A job, or else a whole definition.
run_yaml() {
  if grep -q '^train_data:' "$1"; then
    weft train "$1"
  elif grep -q '^command:' "$1"; then
    weft run "$1"
  else
    weft inspect "$1"
  fi
}

# With only the headers that are installed.
run_cpp() {
  cmake --install "$BUILD" --prefix "$SCRATCH/installed" >/dev/null
  c++ -std=c++20 -I "$SCRATCH/installed/include" "$1" -o samples -L "$BUILD/lib" -lweft -Wl,-rpath,"$BUILD/lib"
  ./samples
}
