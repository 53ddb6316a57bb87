for n in range(5000): attempt("write(outside + '/%d')" % n)
attempt("write(home + '/\\x1b[2J\\n')")
