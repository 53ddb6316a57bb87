# Binds a socket in each way, by accident too. Prints the ports of those that are not tied to loopback, and at the end
# of its input how many have heard anything.
import select
def bound(act):
    s = socket.socket(type=socket.SOCK_DGRAM)
    try: act(s)
    except OSError: pass
    return s
sockets = [bound(act) for act in (lambda s: s.bind(('', 0)), lambda s: os.write(s.fileno(), b'x'), lambda s: s.sendmsg([b'x']),
                                  lambda s: s.sendmsg([b'x'], [], socket.MSG_EOR), lambda s: s.send(b'x'))]
print([s.getsockname()[1] for s in sockets if s.getsockname()[1] and not s.getsockopt(socket.SOL_SOCKET, 62)], flush=True)
sys.stdin.read()
print('heard', len(select.select(sockets, [], [], 0)[0]))
