pair = socket.socketpair(type=socket.SOCK_DGRAM)
for s in socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), pair[0]: attempt("s.sendto(b'x', outside + '/log')")
pair[1].send(b'own'); assert pair[0].recv(9) == b'own'
