s = socket.socket(socket.AF_UNIX); s.bind('\0' + outside); s.listen()
connect = "socket.socket(socket.AF_UNIX).connect('\\0' + outside)"
attempt(connect); s.close(); print('closed'); sys.stdin.readline(); attempt(connect)
