//! `pmc_exporter`, on the loopback address.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use pmc_tests::harness::eventually;
use pmc_tests::service::{OPTION, Service};
use pmc_tests::tool::{Ran, command, command_as_nobody, run, spawn};
use pmc_tests::world::{Outcome, Skip};

pmc_tests::tests![
    with_no_option_it_counts_each_cpu_and_gives_up_root,
    without_privilege_it_marks_what_stands_in,
    prometheus_adds_up_two_exporters,
    a_services_total_outlasts_a_restart_and_its_name_stays_text,
    slow_many_and_malformed_clients_do_not_stop_a_scrape,
    profiles_come_one_at_a_time_and_only_if_asked_for,
];

const ANY_PORT: &str = "--web.listen-address 127.0.0.1:0";
const FAULTS: &str = "pmc_events_total{event=\"page-faults\"";

/// One that is running, and its address.
struct Exporter(Child, String);

fn get(address: &str, path: &str) -> std::io::Result<(u32, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, Vec::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_end(&mut answer))?;
    let answer = String::from_utf8_lossy(&answer);
    Ok((answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned()))
}

impl Exporter {
    fn start(options: &str) -> Self {
        Self::of(command(&format!("pmc_exporter {ANY_PORT} {options}")))
    }

    fn of(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let address = lines
            .find_map(|line| Some(line.split_once("http://")?.1.replace("/metrics", "")))
            .expect("it listens");
        Self(child, address)
    }

    fn scrape(&self) -> String {
        let (status, text) = get(&self.1, "/metrics").unwrap();
        assert_eq!(status, 200, "{text}");
        text
    }

    /// The sum of the samples that begin so, if there are any.
    fn sum(&self, start: &str) -> Option<f64> {
        self.scrape()
            .lines()
            .filter(|line| line.starts_with(start))
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .reduce(|a, b| a + b)
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn with_no_option_it_counts_each_cpu_and_gives_up_root() -> Outcome {
    crate::need_root()?;
    let exporter = Exporter::start("--metrics per_s=page-faults/duration_time");
    let before = exporter.sum(FAULTS).unwrap();
    run("workload faults 5000").ok();
    assert!(
        exporter.sum(FAULTS).unwrap() >= before + 5000.0
            && exporter.sum("pmc_metric{metric=\"per_s\"") > Some(0.0)
    );
    let text = exporter.scrape();
    for family in
        ["pmc_events_total", "pmc_time_enabled_seconds_total", "pmc_time_running_seconds_total"]
    {
        assert!(text.contains(&format!("{family}{{event=\"page-faults\",cpu=\"0\"}} ")), "{text}");
    }
    assert!(text.contains("pmc_exporter_build_info{version="), "{text}");
    assert_ne!(run(&format!("ps -o uid= -p {}", exporter.0.id())).ok().out.trim(), "0");
    Ok(())
}

fn without_privilege_it_marks_what_stands_in() {
    let exporter = Exporter::of(command_as_nobody(&format!("./pmc_exporter {ANY_PORT}")));
    run("workload faults 5000").ok();
    let text = exporter.scrape();
    let is_marked =
        text.contains("pmc_inexact{event=\"page-faults\",cpu=\"all\",reason=\"resource-usage\"} 1");
    assert!(
        exporter.sum(FAULTS) >= Some(5000.0)
            && is_marked != text.contains("\"page-faults\",cpu=\"0\""),
        "{text}"
    );
    run(&format!("pmc_exporter {ANY_PORT} --event no-such")).exits(64).says("no-such");
    run(&format!("pmc_exporter --web.listen-address {}", exporter.1)).fails(71, "cannot listen");
}

fn prometheus_adds_up_two_exporters() -> Outcome {
    Command::new("promtool").output().map_err(|_| Skip("it needs Prometheus".into()))?;
    let services = [Service::new("one")?, Service::new("two\"\\<b>")?];
    let exporters = services
        .each_ref()
        .map(|it| Exporter::start(&format!("{OPTION} {} --metrics a=faults/2", it.name)));
    for text in [exporters[1].scrape(), Exporter::start("").scrape()] {
        fs::write("scrape", text).unwrap();
        Ran::of(command("promtool check metrics").stdin(fs::File::open("scrape").unwrap())).ok();
    }
    fs::write("rules.yml", include_str!("../../../crates/pmc-exporter/deploy/rules.yml")).unwrap();
    run("promtool check rules rules.yml").ok();

    let [first, second] = exporters.each_ref().map(|it| &it.1);
    let job = format!(
        "{{job_name: pmc, scrape_interval: 200ms, static_configs: [{{targets: ['{first}', '{second}']}}]}}"
    );
    fs::write("config", format!("scrape_configs: [{job}]")).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut prometheus = spawn(&format!(
        "prometheus --config.file=config --storage.tsdb.path=data --web.listen-address={address}"
    ));
    let query = || {
        let (_, text) =
            get(&address, "/api/v1/query?query=sum(pmc_events_total%7Bevent=%22page-faults%22%7D)")
                .ok()?;
        serde_json::from_str::<serde_json::Value>(&text).ok()?["data"]["result"][0]["value"][1]
            .as_str()?
            .parse::<f64>()
            .ok()
    };
    let sums = [0, 1000].map(|faults| {
        (1..).zip(&services).for_each(|(times, service)| {
            service.run(command(&format!("workload faults {}", times * faults)))
        });
        let sum = exporters.iter().filter_map(|it| it.sum(FAULTS)).sum();
        eventually("Prometheus has the sum", || query() == Some(sum));
        sum
    });
    prometheus.kill().and_then(|()| prometheus.wait()).unwrap();
    assert!((sums[1] - 2.0 * sums[0] - 3000.0).abs() <= 20.0, "{sums:?}");
    Ok(())
}

fn a_services_total_outlasts_a_restart_and_its_name_stays_text() -> Outcome {
    const NAME: &str = "a\"\\}<b>";
    let service = Service::new(NAME)?;
    let exporter = Exporter::start(&format!("{OPTION} {}*", Service::prefix()));
    service.run(command("workload faults 2000"));
    let first = exporter
        .sum(&format!("{FAULTS},target=\"{}a\\\"\\\\}}<b>\"}} ", Service::prefix()))
        .unwrap();
    drop(service);
    eventually("it is dropped", || exporter.sum(FAULTS).is_none());
    let service = Service::new(NAME)?;
    assert_eq!(exporter.sum(FAULTS), Some(first));
    service.run(command("workload faults 3000"));
    let second = exporter.sum(FAULTS).unwrap() - first;
    assert!(
        (second - first - 1000.0).abs() <= 20.0 && !exporter.scrape().contains("cpu="),
        "{first} and {second}"
    );
    // Linux allows a cgroup no line feed.
    if let Ok(_service) = Service::new("line\nend") {
        assert!(exporter.scrape().contains("line\\nend\"} "));
    }
    Ok(())
}

fn slow_many_and_malformed_clients_do_not_stop_a_scrape() {
    let exporter = Exporter::start("");
    let sends: [&[u8]; 4] = [b"", b"GET /met", b"\xff\0\r\n\r\n", &[b'a'; 20_000]];
    let clients = Vec::from_iter(sends.iter().cycle().take(600).map(|bytes| {
        let mut stream = TcpStream::connect(&exporter.1).unwrap();
        let _ = stream.write_all(bytes);
        stream
    }));
    assert!(exporter.sum(FAULTS).is_some());
    let is_open = |mut stream: &TcpStream| {
        stream
            .set_nonblocking(true)
            .and_then(|()| stream.read(&mut [0]))
            .is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock)
    };
    eventually("it has closed all but 128", || {
        clients.iter().filter(|it| is_open(it)).count() <= 128
    });
    assert_eq!(get(&exporter.1, "/other").unwrap().0, 404);
}

fn profiles_come_one_at_a_time_and_only_if_asked_for() -> Outcome {
    crate::need_root()?;
    let profile = |exporter: &Exporter, seconds| {
        get(&exporter.1, &format!("/debug/pprof/profile?seconds={seconds}")).unwrap()
    };
    assert_eq!(profile(&Exporter::start(""), "1").0, 404);
    let exporter = Exporter::start("--profiles");
    assert_eq!(["0", "61", "x"].map(|seconds| profile(&exporter, seconds).0), [400; 3]);
    let mut both = std::thread::scope(|scope| {
        let threads = [(); 2].map(|()| scope.spawn(|| profile(&exporter, "2")));
        assert!(exporter.sum(FAULTS).is_some());
        threads.map(|it| it.join().unwrap())
    });
    both.sort();
    // The profile is in gzip's format.
    assert!(both[0].0 == 200 && both[0].1.starts_with('\x1f') && both[1].0 == 429, "{both:?}");
    Ok(())
}
