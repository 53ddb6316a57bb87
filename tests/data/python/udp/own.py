def udp(family=socket.AF_INET):
    s = socket.socket(family, socket.SOCK_DGRAM); s.settimeout(20); return s
def pair(family=socket.AF_INET, host='127.0.0.1'):
    server = udp(family); server.bind((host, 0)); return server, udp(family), server.getsockname()
def addressed(*how):
    server, client, to = pair(*how)
    client.sendto(b'a', to); server.sendmsg([b'b', b'c'], [], 0, server.recvfrom(9)[1]); assert client.recv(9) == b'bc'
def connected(*how):
    server, client, to = pair(*how)
    client.connect(to); client.send(b'a'); os.write(client.fileno(), b'b')
    assert (server.recv(9), server.recv(9), client.getpeername()) == (b'a', b'b', to)
def unheld():
    server, client, to = pair(); server.close(); assert client.sendto(b'abc', to) == 3; return client, to
def unheld_connected():
    client, to = unheld(); client.connect(to); client.send(b'a')
    try: client.recv(1)
    except ConnectionRefusedError: return
    assert False
def segmented():
    server, client, to = pair()
    client.sendmsg([b'aabbc'], [(socket.IPPROTO_UDP, 103, struct.pack('H', 2))], 0, to)
    assert [server.recv(9) for _ in range(3)] == [b'aa', b'bb', b'c']
def corked():
    server, client, to = pair(); client.sendto(b'a', socket.MSG_MORE, to); client.sendto(b'b', to); assert server.recv(9) == b'ab'
def ancillary():
    server, client, to = pair(); server.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
    client.sendmsg([b'a'], [(socket.IPPROTO_IP, socket.IP_TOS, struct.pack('i', 16))], 0, to)
    assert server.recvmsg(9, 64)[1][0][2] == b'\x10'
def batched():
    server, client, to = pair()
    name = ctypes.create_string_buffer(struct.pack('=H', socket.AF_INET) + struct.pack('!HBBBB8x', to[1], 127, 0, 0, 1))
    data = ctypes.create_string_buffer(b'ab'); pieces = (ctypes.c_size_t * 4)(ctypes.addressof(data), 1, ctypes.addressof(data) + 1, 1)
    messages = (ctypes.c_size_t * 16)(*(word for i in (0, 16) for word in (ctypes.addressof(name), 16, ctypes.addressof(pieces) + i, 1, 0, 0, 0, 0)))
    sent = 0
    while sent < 2: sent += checked(libc.sendmmsg(client.fileno(), ctypes.byref(messages, 64 * sent), 2 - sent, 0))
    assert (server.recv(9), server.recv(9)) == (b'a', b'b')
def interface(request, value=b''): return fcntl.ioctl(udp(), request, b'lo'.ljust(16, b'\0') + value.ljust(24, b'\0'))
