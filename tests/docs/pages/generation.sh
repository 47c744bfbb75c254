for name in facebook/bart-large-cnn first second; do stand_in $name tasks/bart; done
echo 'The cat sat on the mat.' >articles.txt
