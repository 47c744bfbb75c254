ln -s "$ROOT/tests" "$BUILD" .
replace 'weft_soak' '& --requests 500 --samples 100'
