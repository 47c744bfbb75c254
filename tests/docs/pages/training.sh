stand_in distilbert/distilgpt2 tasks/gpt2
replace 'block_size: 256' 'block_size: 16'
replace 'model.save\("out"' 'model.save("out-too"'
printf 'The cat sat on the mat.\n%.0s' {1..50} | tee train.txt >valid.txt
{ echo Message,Category && printf 'My invoice is wrong,billing\nThe app crashes,support\n%.0s' {1..10}; } >tickets.csv
