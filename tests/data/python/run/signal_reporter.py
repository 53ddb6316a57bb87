import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGWINCH, signal.SIGTERM})
print('ready', flush=True)
while (number := signal.sigwait({signal.SIGINT, signal.SIGWINCH, signal.SIGTERM})) != signal.SIGTERM:
    print(number.name, os.get_terminal_size().columns, flush=True)
sys.exit(9)
