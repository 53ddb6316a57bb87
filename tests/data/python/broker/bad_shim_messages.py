def fields(*items): return b''.join(struct.pack('I', len(i)) + i for i in items)
def framed(body): return struct.pack('I', len(body)) + body
def knock(message, fds=()):
    door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0x636f7264)
    socket.send_fds(door, [message], fds)
    reply = door.recv(999)
    return 'refused' if b'bad-request' in reply else 'ran' if b'exited' in reply else reply
def run(numbers=b'', count=b'2', cwd=b'/', word=b':'): return framed(fields(b'run', b'shell', cwd, b'18', b'0', b'0', numbers, count, b'-c', word))
r, w = os.pipe()
print(*{knock(*case) for case in [(b'x',), (b'\xff' * 8,), (framed(b''),), (framed(b'\xff' * 9),), (bytes(60000),), (framed(fields(b'other')),),
    (run(count=b'9'),), (run(cwd=b'.'),), (run(word=b'a\0b'),), (run(b'1'),), (run(), [w] * 5), (run(), [w] * 250), (run(b'1,1'), [w, w]), (run() + b'x',)]})
os.close(w); print(os.read(r, 1), knock(run()))
