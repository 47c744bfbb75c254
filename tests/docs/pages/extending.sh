# The first try must fail, as the page says.
replace '^weft inspect .* first.yaml$' "{ ! &; } 2>error; grep 'left over are encoder.layer.0.attention' error"
