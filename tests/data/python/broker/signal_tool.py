import subprocess
tool = subprocess.Popen(['shell', '-c', 'trap "exit 8" TERM; echo; while :; do sleep 0.05; done'], stdout=-1)
tool.stdout.readline(); tool.terminate(); print(tool.wait())
