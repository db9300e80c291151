echo:
  _target_: quick.echo
  text: hello
  fail: false
