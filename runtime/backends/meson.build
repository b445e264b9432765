subdir('native')
