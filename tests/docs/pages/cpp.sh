replace '"cat.jpg"' "\"$DATA/images/rgb.jpg\""
replace '^model.classify' 'classifier.classify'
