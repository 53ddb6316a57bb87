import os, subprocess
gate, opener = os.pipe(); answers, into = os.pipe()
tools = [subprocess.Popen(['shell', '-c', 'echo; read go; exit 3'], stdin=gate, stdout=into) for _ in range(200)]
print(len(os.fdopen(answers).read(200))); os.close(opener); print({tool.wait() for tool in tools})
