"""git.test, in a network namespace that has nothing else: git and LFS over https, and the real sshd."""
import base64
import http.server
import json
import os
import pathlib
import re
import socket
import ssl
import subprocess
import threading

ADDRESS = "192.0.2.10"
PASSWORD = "made-up-forge-password"
LOGIN = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
TOKENS = {"download": "Bearer made-up-download-token", "upload": "Bearer made-up-upload-token"}
# As on any forge, a key gets git's commands and no shell.
SSH_COMMAND = """#!/bin/sh
cd "$(dirname "$0")"
echo "$SSH_ORIGINAL_COMMAND" >> ssh.log
set -- $SSH_ORIGINAL_COMMAND
case $1 in
  git-lfs-authenticate)
    echo '{"href": "'$(cat lfs-server)/${2#/}'/info/lfs", "header": {"Authorization": "Bearer made-up-'$3'-token"}}' ;;
  *) cd repos && GIT_CONFIG_GLOBAL=/dev/null exec git shell -c "$(echo "$SSH_ORIGINAL_COMMAND" | sed "s,'/,',")" ;;
esac
"""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", fields={}):
        self.send_response(status)
        for name, value in (fields | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def serve(self):
        body, login = self.read_body(), self.headers["Authorization"]
        self.server.forge.requests.append((self.command, self.path, login))
        repository, lfs, rest = self.path.partition("/info/lfs/")
        writes = "receive-pack" in self.path or self.command == "PUT" or (lfs and b'"upload"' in body)
        logins = [LOGIN, *([TOKENS["upload"]] if lfs else []), *([TOKENS["download"]] if lfs and not writes else [])]
        if login not in logins and (writes or not self.path.startswith("/public/")):
            return self.answer(401, fields={"WWW-Authenticate": 'Basic realm="forge"'})
        self.serve_lfs(repository, rest, body, login) if lfs else self.serve_git(body)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def serve_lfs(self, repository, rest, body, login):
        objects = self.server.forge.objects
        kind = {"Content-Type": "application/vnd.git-lfs+json"}
        if rest == "objects/batch":
            # Like GitLab and Gitea, it hands the client's login back to it.
            asked = json.loads(body)
            listed = [each | {"actions": {asked["operation"]: {
                "href": f"https://{self.headers['Host']}{repository}/info/lfs/objects/{each['oid']}",
                "header": {"Authorization": login}}}} for each in asked["objects"]]
            return self.answer(200, json.dumps({"objects": listed}).encode(), kind)
        if rest == "locks/verify":
            return self.answer(200, b'{"ours": [], "theirs": []}', kind)
        if self.command == "PUT":
            objects[rest[8:]] = body
        self.answer(200, b"" if self.command == "PUT" else objects[rest[8:]])

    def serve_git(self, body):
        path, _, query = self.path.partition("?")
        variables = {"GIT_PROJECT_ROOT": self.server.forge.repos, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me",
                     "PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": "/usr/bin:/bin",
                     "CONTENT_TYPE": self.headers["Content-Type"] or "", "CONTENT_LENGTH": str(len(body)),
                     "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
                     "GIT_PROTOCOL": self.headers["Git-Protocol"] or ""}
        reply = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        head, _, content = reply.partition(b"\r\n\r\n")
        fields = dict(re.findall(r"(\S+): ([^\r]*)", head.decode()))
        self.answer(int(fields.pop("Status", "200")[:3]), content, fields)


class Forge(http.server.ThreadingHTTPServer):
    def __init__(self, directory: pathlib.Path):
        super().__init__((ADDRESS, 443), Handler)
        self.forge, self.directory, self.repos, self.requests, self.objects = self, directory, directory / "repos", [], {}
        self.ca = directory / "ca.pem"
        subprocess.run(f"""set -e; mkdir repos; : > ssh.log; echo https://git.test > lfs-server
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out ca.pem \\
              -subj /CN=git.test -addext subjectAltName=DNS:git.test,DNS:lfs.git.test 2>/dev/null
            ssh-keygen -qt ed25519 -N '' -f host""", shell=True, cwd=directory, check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca, directory / "tls.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        (directory / "command").write_text(SSH_COMMAND)
        (directory / "command").chmod(0o755)
        (directory / "sshd_config").write_text(
            f"HostKey {directory}/host\nAuthorizedKeysFile {directory}/authorized\nStrictModes no\n"
            f"ForceCommand {directory}/command\nAcceptEnv GIT_PROTOCOL\nKexAlgorithms curve25519-sha256\n")
        self.ssh = socket.create_server((ADDRESS, 22))
        for serve in (self.serve_forever, self.serve_ssh):
            threading.Thread(target=serve, daemon=True).start()

    def handle_error(self, *_):
        pass

    def serve_ssh(self):
        while True:
            with self.ssh.accept()[0] as client:
                subprocess.Popen([os.environ["SSHD"], "-i", "-f", self.directory / "sshd_config"], stdin=client,
                                 stdout=client, stderr=subprocess.DEVNULL)

    def ssh_commands(self):
        return (self.directory / "ssh.log").read_text().splitlines()
