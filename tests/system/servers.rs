//! A real nginx and a real mosquitto on loopback, each with and without TLS, and GRIB files to serve.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use rustix::process::Signal;

use crate::support::{Background, Sandbox, wait_until};

/// Files under `www/` are served. While `www/busy` exists the answer is 429, and while `www/limited`
/// does it is a redirect to a page, as NOMADS gives. Those under `www/slow/` come at 20 kB a second.
const NGINX: &str = r#"
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  log_format brief '$status $uri'; access_log access.log brief;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen 127.0.0.1:PLAIN; listen 127.0.0.1:SECURE ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    root www; default_type application/octet-stream; log_not_found off;
    location / {
      if (-f $document_root/busy) { add_header Retry-After 1 always; return 429; }
      if (-f $document_root/limited) { return 302 /abuse; }
    }
    location /slow/ { limit_rate 20k; }
    location = /abuse { default_type text/html; return 200 '<p>Over rate limit'; }
  }
}"#;

const MOSQUITTO: &str = "
user root
allow_anonymous true
persistence true
persistence_file broker.db
listener PLAIN 127.0.0.1
listener SECURE 127.0.0.1
certfile cert.pem
keyfile key.pem
";

const CERTIFICATES: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -keyout ca.key -out ca.pem -subj /CN=authority
$new -keyout key.pem -out cert.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

pub struct Server {
    pub plain: u16,
    pub secure: u16,
    command: &'static str,
    process: Option<Background>,
}

impl Server {
    pub fn nginx(sandbox: &Sandbox) -> Server {
        Server::new(sandbox, "nginx.conf", NGINX, r#"exec nginx -e stderr -p "$PWD" -c nginx.conf"#)
    }

    pub fn mosquitto(sandbox: &Sandbox) -> Server {
        Server::new(sandbox, "mosquitto.conf", MOSQUITTO, "exec mosquitto -c mosquitto.conf")
    }

    fn new(sandbox: &Sandbox, file: &str, config: &str, command: &'static str) -> Server {
        if !sandbox.path("ca.pem").exists() {
            shell(sandbox, CERTIFICATES);
        }
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [plain, secure] = free.map(|listener| listener.local_addr().unwrap().port());
        sandbox
            .write(file, config.replace("PLAIN", &plain.to_string()).replace("SECURE", &secure.to_string()));
        let mut server = Server { plain, secure, command, process: None };
        server.start(sandbox);
        server
    }

    pub fn start(&mut self, sandbox: &Sandbox) {
        self.process = Some(start_shell(sandbox, self.command));
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", self.secure)).is_ok());
    }

    pub fn stop(&mut self, signal: Signal) {
        let process = self.process.take().unwrap();
        process.signal(signal);
        process.wait();
    }

    pub fn log(&self) -> String {
        self.process.as_ref().unwrap().output()
    }
}

fn start_shell(sandbox: &Sandbox, script: &str) -> Background {
    let mut command = Command::new("bash");
    command.args(["-ec", &format!("PATH=$PATH:/usr/sbin\n{script}")]).current_dir(sandbox.path(""));
    sandbox.start_command(command)
}

#[track_caller]
pub fn shell(sandbox: &Sandbox, script: &str) -> String {
    start_shell(sandbox, script).wait().expect_code(0).stdout.trim().to_owned()
}

/// A message that ecCodes has made for this step.
pub fn grib(sandbox: &Sandbox, step: u32) -> Vec<u8> {
    shell(sandbox, &format!("grib_set -s step={step} $(codes_info -s)/regular_ll_sfc_grib2.tmpl made.grib2"));
    fs::read(sandbox.path("made.grib2")).unwrap()
}

/// Puts a file on the web server, whole at once.
pub fn publish_file(sandbox: &Sandbox, name: &str, bytes: &[u8]) {
    fs::rename(sandbox.write(&format!("www/{name}.new"), bytes), sandbox.path(format!("www/{name}")))
        .unwrap();
}

/// Starts `isotach`, trusting the servers' authority alone.
pub fn isotach(sandbox: &Sandbox, args: &[&str]) -> Background {
    let mut command = sandbox.command(args);
    command.env("SSL_CERT_FILE", sandbox.path("ca.pem")).env("ISOTACH_STATE", sandbox.path("state"));
    sandbox.start_command(command)
}

#[track_caller]
pub fn expect_shown(sandbox: &Sandbox, words: &str) {
    wait_until(&format!("`inputs` says `{words}`"), || {
        isotach(sandbox, &["inputs"]).wait().stdout.contains(words)
    });
}

/// How often nginx has logged `line`, which is a status and a path.
pub fn answers(sandbox: &Sandbox, line: &str) -> usize {
    sandbox.read("access.log").lines().filter(|logged| *logged == line).count()
}
