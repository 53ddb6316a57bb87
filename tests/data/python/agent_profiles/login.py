import os, socket, subprocess
server = socket.create_server(("127.0.0.1", 0))
print(subprocess.run(["xdg-open", "https://evil.test/"]).returncode, flush=True)
opener = subprocess.Popen([os.environ.get("BROWSER", "xdg-open"), f"https://claude.ai/oauth?port={server.getsockname()[1]}"])
client = server.accept()[0]
print(client.recv(999).split()[1].decode(), opener.wait())
