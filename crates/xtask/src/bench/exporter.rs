//! What a scrape costs the exporter. It needs root, and Debian's `prometheus-node-exporter` as the peer.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::compare::{Comparison, Target, interleave};
use super::host::Host;

/// The software events of the peer's perf collector.
const EVENTS: &str = "--no-defaults --event page-faults,cs,migrations,minor-faults,major-faults";
const PEER: &str = "--collector.disable-defaults --collector.perf --web.disable-exporter-metrics";

/// An exporter, and a connection that stays open as Prometheus's does.
struct Server(Child, BufReader<TcpStream>);

impl Server {
    fn start(program: PathBuf, options: &str) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new(&program);
        command
            .args(options.split(' '))
            .arg(format!("--web.listen-address={address}"))
            .stderr(Stdio::null());
        let mut child = command.spawn().with_context(|| format!("cannot run {program:?}"))?;
        let connect = |_| {
            TcpStream::connect(address)
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(100)))
                .ok()
        };
        let stream = (0..100)
            .find_map(connect)
            .with_context(|| format!("{program:?} does not listen: {:?}", child.kill()))?;
        Ok(Self(child, BufReader::new(stream)))
    }

    fn scrape(&mut self) -> Result<String> {
        self.1.get_mut().write_all(b"GET /metrics HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")?;
        let head = Vec::from_iter(
            (&mut self.1).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
        );
        let length = head.iter().find_map(|line| {
            line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok()
        });
        let mut body = String::new();
        (&mut self.1).take(length.unwrap_or(u64::MAX)).read_to_string(&mut body)?;
        if length.is_none() {
            self.1 = BufReader::new(TcpStream::connect(self.1.get_ref().peer_addr()?)?);
        }
        Ok(body)
    }

    /// The microseconds of CPU time for each of that many scrapes, which must have `samples` lines with `word`.
    fn cost(&mut self, scrapes: u32, word: &str, samples: usize) -> Result<f64> {
        let used = |pid: u32| -> Result<f64> {
            let threads = fs::read_dir(format!("/proc/{pid}/task"))?
                .flatten()
                .flat_map(|it| fs::read_to_string(it.path().join("schedstat")));
            Ok(threads.filter_map(|text| text.split(' ').next()?.parse::<f64>().ok()).sum())
        };
        let before = used(self.0.id())?;
        for _ in 0..scrapes {
            let text = self.scrape()?;
            ensure!(
                text.lines().filter(|line| line.starts_with(word)).count() >= samples,
                "a scrape lacks {word}: {text:.2000}"
            );
        }
        Ok((used(self.0.id())? - before) / 1e3 / f64::from(scrapes))
    }

    fn megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok()
        });
        Ok(peak.context("no peak memory")? * 1024e-6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn scrape(host: &Host) -> Result<Vec<Comparison>> {
    let (mut ours, mut peer) = (
        Server::start(host.path("pmc_exporter"), EVENTS)?,
        Server::start("prometheus-node-exporter".into(), PEER)?,
    );
    let pairs = interleave(
        9,
        || ours.cost(300, "pmc_events_total", 5),
        || peer.cost(300, "node_perf_", 5),
    )?;
    let early = ours.megabytes()?;
    ours.cost(100_000, "pmc_events_total", 5)?;
    let late = ours.megabytes()?;
    Ok(vec![
        Comparison::new(
            "CPU time of a scrape, beside node_exporter",
            "us",
            Target::AtMost(1.0),
            &pairs,
        )?,
        Comparison::new(
            "peak memory after 100,000 more, beside that before",
            "MB",
            Target::AtMost(1.05),
            &[(late, early)],
        )?,
        Comparison::new("beside the limit", "MB", Target::AtMost(1.0), &[(late, 10.0)])?,
    ])
}

/// Empty cgroups that last until this is dropped.
struct Cgroups(Vec<PathBuf>);

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| _ = fs::remove_dir(path));
    }
}

pub fn targets(host: &Host) -> Result<Vec<Comparison>> {
    let mounts = fs::read_to_string("/proc/mounts")?;
    let mount = |word| mounts.lines().find(|line| line.contains(word))?.split(' ').nth(1);
    let root = mount("perf_event").or(mount(" cgroup2 ")).context("it needs cgroups")?;
    let start = format!("{root}/pmc-bench-{}-", std::process::id());
    // The first hundred have a 0 after that.
    let cgroups = Cgroups(Vec::from_iter((0..1000).map(|nth| format!("{start}{nth:03}").into())));
    cgroups.0.iter().try_for_each(fs::create_dir).context("cannot make a cgroup")?;
    let server = |pattern| {
        Server::start(
            host.path("pmc_exporter"),
            &format!("--no-defaults --event page-faults,cs --cgroup {start}{pattern}"),
        )
    };
    let (mut many, mut few) = (server("*")?, server("0*")?);
    let pairs = interleave(
        9,
        || many.cost(10, "pmc_events_total", 2000),
        || few.cost(100, "pmc_events_total", 200),
    )?;
    Ok(vec![Comparison::new(
        "CPU time of a scrape of 1,000 cgroups, beside 100",
        "us",
        Target::AtMost(10.0),
        &pairs,
    )?])
}
