import os, signal, termios, tty
modes = termios.tcgetattr(0)
tty.setraw(0); print('editing', flush=True); os.read(0, 1)
termios.tcsetattr(0, termios.TCSANOW, modes); os.kill(0, signal.SIGTSTP)
tty.setraw(0); print('redrawn', flush=True); os.read(0, 1); termios.tcsetattr(0, termios.TCSANOW, modes)
