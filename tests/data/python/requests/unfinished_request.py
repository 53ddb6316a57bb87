# Sends the start of a request, and waits.
import socket
import struct
import sys

channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0x636f7264)
channel.send(struct.pack('I', 100) + b'start')
print('sent', flush=True)
sys.stdin.readline()
