//! A node's standing with a scheduler on another host: its key, its certificate, and whom it trusts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use isotach_proto::Address;
use isotach_proto::client::access_client::AccessClient;
use isotach_proto::client::{CertificateRequest, Invitation};
use isotach_proto::tls::{NodeKey, bearer};
use prost::Message;
use tokio::time::{sleep, timeout};

use crate::spool::Spool;

const PATIENCE: Duration = Duration::from_secs(20);
/// The longest between looks at the clock, and between tries at renewing.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Cheap to clone.
#[derive(Clone)]
pub struct Membership {
    file: PathBuf,
    papers: Arc<Mutex<Papers>>,
}

/// One file, so that a crash cannot leave a key with another's certificate.
#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Papers {
    /// Its secret is spent.
    #[prost(message, required, tag = 1)]
    invitation: Invitation,
    #[prost(bytes, tag = 2)]
    key: Vec<u8>,
    #[prost(bytes, tag = 3)]
    certificate: Vec<u8>,
    #[prost(double, tag = 4)]
    renew_at_s: f64,
}

impl Membership {
    /// Joins with `invitation`, unless the spool folder shows that it has done so already. `addresses`,
    /// if there are any, replace those that it knew.
    pub async fn open(spool: &Path, invitation: Option<Invitation>, addresses: Vec<String>) -> Result<Self> {
        let cannot = || format!("cannot use the spool folder {}", spool.display());
        let file = Spool::open(spool).with_context(cannot)?.membership();
        let kept = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Papers::decode(&*read.with_context(cannot)?).ok().filter(|it| !it.key.is_empty()),
        };
        let mut papers = match (kept, invitation) {
            (Some(kept), None) => kept,
            (Some(kept), Some(invitation)) if kept.invitation.secret == invitation.secret => kept,
            (_, Some(invitation)) => Papers { invitation, ..Papers::default() },
            (None, None) => bail!(
                "no node has joined from {}: `isotach cluster invite NODE` prints the command that joins one",
                spool.display()
            ),
        };
        if !addresses.is_empty() {
            papers.invitation.addresses = addresses;
        }
        if papers.key.is_empty() {
            papers = papers.certified().await.context("cannot join")?;
        }
        papers.save(&file).with_context(cannot)?;
        Ok(Membership { file, papers: Arc::new(papers.into()) })
    }

    pub fn node(&self) -> String {
        self.papers().invitation.node
    }

    /// Of the scheduler and its spares, with the latest certificate.
    pub(crate) fn addresses(&self) -> io::Result<Vec<Address>> {
        self.papers().addresses()
    }

    /// Never returns.
    pub(crate) async fn keep_renewed(self) {
        let mut pause = Duration::from_secs(1);
        loop {
            let papers = self.papers();
            let left_s = papers.renew_at_s - now_s();
            if left_s > 0.0 {
                sleep(Duration::from_secs_f64(left_s.min(LONGEST_SLEEP.as_secs_f64()))).await;
            } else if let Err(error) = self.renew(papers).await {
                tracing::warn!("cannot renew this node's certificate, and will try again: {error:#}");
                sleep(pause).await;
                pause = LONGEST_SLEEP.min(pause * 2);
            }
        }
    }

    async fn renew(&self, papers: Papers) -> Result<()> {
        let renewed = papers.certified().await?;
        renewed.save(&self.file).with_context(|| format!("cannot write {}", self.file.display()))?;
        *self.papers.lock().unwrap() = renewed;
        Ok(())
    }

    fn papers(&self) -> Papers {
        self.papers.lock().unwrap().clone()
    }
}

impl Papers {
    fn addresses(&self) -> io::Result<Vec<Address>> {
        let node = (!self.key.is_empty()).then_some((&*self.certificate, &*self.key));
        let tls = self.invitation.authority.clone().unwrap_or_default().client(node)?;
        Ok(self
            .invitation
            .addresses
            .iter()
            .map(|at| Address::Tls { at: at.clone(), tls: tls.clone() })
            .collect())
    }

    /// With a new key, and a certificate for it from the first scheduler that gives one.
    async fn certified(self) -> Result<Papers> {
        let (key, mut failures) = (NodeKey::generate(), Vec::new());
        for address in self.addresses()? {
            let asked = timeout(PATIENCE, self.ask(&address, key.public.clone())).await;
            match asked.unwrap_or_else(|_| Err(anyhow!("it does not answer"))) {
                Ok(it) => {
                    let renew_at_s = now_s() + it.renew_after_s;
                    return Ok(Papers { key: key.private, certificate: it.der, renew_at_s, ..self });
                }
                Err(error) => failures.push(format!("the scheduler at {address}: {error}")),
            }
        }
        bail!(failures.join("; "))
    }

    async fn ask(
        &self,
        address: &Address,
        public_key: Vec<u8>,
    ) -> Result<isotach_proto::client::Certificate> {
        let mut client = AccessClient::new(address.dial().await?);
        let mut request = tonic::Request::new(CertificateRequest { public_key });
        let answer = if self.key.is_empty() {
            request.metadata_mut().insert("authorization", bearer(&self.invitation.secret)?);
            client.join(request).await
        } else {
            client.renew(request).await
        };
        answer.map(tonic::Response::into_inner).map_err(|status| anyhow!("{}", status.message()))
    }

    fn save(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("draft");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&self.encode_to_vec())?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(path.with_file_name("."))?.sync_all()
    }
}

fn now_s() -> f64 {
    crate::clock::wall_ms() as f64 / 1000.0
}
