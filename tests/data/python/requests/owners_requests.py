# Sends each of the owner's requests, and then a sandbox's, down the request channel.
import socket
import struct
import sys


def ask(*words, fds=()):
    body = b''.join(struct.pack('I', len(word)) + word.encode() for word in words)
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0x636f7264)
    socket.send_fds(channel, [struct.pack('I', len(body)) + body], fds)
    reply = channel.recv(999)
    return 'refused' if b'bad-request' in reply else 'answered' if b'answer' in reply else reply


print(ask('status'), ask('answer', sys.stdin.readline().strip(), 'yes', 'run'), ask('attach', fds=[0]), ask('detach'),
      ask('why', 'path', '/', 'read'), 'end', flush=True)
