# Draws on the alternate screen whenever its width changes. Keys: o opens a file, Ctrl-Z suspends, q quits.
import os, signal, sys, tty
width = 0
def draw(*_):
    global width
    if width != (width := os.get_terminal_size().columns): os.write(1, b'drawn-%d.' % width)
tty.setraw(0)
os.write(1, b'\x1b[?1049h\x1b[?25l')
signal.signal(signal.SIGWINCH, draw)
draw()
while (key := os.read(0, 1)) != b'q':
    if key == b'o': os.write(1, open(sys.argv[1], 'rb').read())
    if key == b'\x1a': os.kill(0, signal.SIGTSTP); os.write(1, b'continued')
