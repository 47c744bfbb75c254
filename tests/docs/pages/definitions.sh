# A part of a definition gets the rest around it.
run_yaml() {
  local embedding='embedding: {name: words, count: 9, size: 64}'
  case $(head -n 1 "$1") in
    version:* | extends:* | model:*) cat "$1" ;;
    -*) printf 'model:\n- %s\n' "$embedding" && cat "$1" ;;
    layers:*) echo 'config: {width: 64}' && sed "s/^model:/&\n  - $embedding/" "$1" ;;
    *) echo 'extends: transformer' && cat "$1" ;;
  esac >whole.yaml
  weft inspect whole.yaml --length 8 >/dev/null
}
