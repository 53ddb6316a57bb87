# Tries every way to send a datagram to the port `udp` of loopback, and ignores what each says.
def each_socket():
    for family, host in (socket.AF_INET, '127.0.0.1'), (socket.AF_INET6, '::ffff:127.0.0.1'):
        for prepare in (lambda s: 0, lambda s: s.bind(('', 0)), lambda s: s.connect((host, udp)),
                        lambda s: checked(libc.connect(s.fileno(), bytes(16), 16)),
                        lambda s: s.setsockopt(socket.IPPROTO_UDP, 1, 1)):
            s = socket.socket(family, socket.SOCK_DGRAM)
            try: prepare(s)
            except OSError: pass
            yield s, (host, udp)
def spliced(s):
    reader, writer = os.pipe(); os.write(writer, b'x'); os.splice(reader, s.fileno(), 1)
for send in (lambda s, to: s.sendmsg([b'x'], [], 0, to), lambda s, to: s.sendmsg([b'x'], [], socket.MSG_EOR, to),
             lambda s, to: s.sendto(b'x', socket.MSG_EOR, to), lambda s, to: s.sendto(b'', socket.MSG_EOR, to),
             lambda s, to: (s.sendto(b'x', socket.MSG_EOR | socket.MSG_MORE, to), s.send(b'y')),
             lambda s, to: os.write(s.fileno(), b'x'), lambda s, to: spliced(s)):
    for s, to in each_socket():
        try: send(s, to); s.setsockopt(socket.IPPROTO_UDP, 1, 0)
        except OSError: pass
        s.close()
