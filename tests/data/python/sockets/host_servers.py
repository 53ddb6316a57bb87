# Listens outside the sandbox, and says what arrived once its input ends.
def serve(family, kind, address):
    server = socket.socket(family, kind); server.bind(address); server.setblocking(False)
    if kind == socket.SOCK_STREAM: server.listen()
    return server
tcp, tcp2 = (serve(socket.AF_INET, socket.SOCK_STREAM, ('127.0.0.1', 0)) for _ in range(2))
udp = serve(socket.AF_INET, socket.SOCK_DGRAM, ('127.0.0.1', 0))
servers = dict(tcp=tcp, tcp2=tcp2, udp=udp, a=serve(socket.AF_UNIX, socket.SOCK_STREAM, outside + '/a'),
    b=serve(socket.AF_UNIX, socket.SOCK_STREAM, 'b'), log=serve(socket.AF_UNIX, socket.SOCK_DGRAM, outside + '/log'),
    abstract=serve(socket.AF_UNIX, socket.SOCK_STREAM, '\0' + outside))
print('tcp, tcp2, udp = %d, %d, %d' % tuple(s.getsockname()[1] for s in (tcp, tcp2, udp)))
sys.stdin.read()
import select
print('reached:', *(name for name, server in servers.items() if select.select([server], [], [], 0)[0]))
