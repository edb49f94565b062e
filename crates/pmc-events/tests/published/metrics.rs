//! The vendors' metrics, and their events outside the cores.

use std::path::{Path, PathBuf};
use std::process::Command;

use pmc_events::Error;
use pmc_events::metrics::{of_cpu, read_table};
use serde_json::Value;

use super::*;

fn tables(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let has_metrics = |path: &PathBuf| {
        std::fs::read_to_string(path).is_ok_and(|it| it.contains("\"MetricName\""))
    };
    paths
        .flat_map(|path| {
            if path.is_dir() {
                tables(&path)
            } else {
                Vec::from_iter(Some(path).filter(has_metrics))
            }
        })
        .collect()
}

/// The same as in `metrics.py`.
fn value_of(name: &str) -> Result<f64, String> {
    Ok(match name {
        "duration_time" => 1.5,
        "#SYSTEM_TSC_FREQ" => 2e9,
        "#num_packages" | "#THREADS_PER_CORE" => 2.0,
        "#num_cpus" => 8.0,
        "#smt_on" => 1.0,
        _ if name.starts_with("#source_count ") => 4.0,
        _ => {
            let mut parts = name.trim_start_matches("cpu/").trim_end_matches('/').split(',');
            let hash: usize = parts
                .next()
                .unwrap()
                .bytes()
                .enumerate()
                .map(|(place, byte)| place * usize::from(byte))
                .sum();
            let mask = parts.find_map(|it| pmc_events::parse_number(it.strip_prefix("cmask=")?));
            1e6 + (hash % 977) as f64 * 1e4 + mask.unwrap_or(0) as f64 * 1e3
        }
    })
}

pub fn every_metric_parses_and_has_the_value_that_python_works_out() -> Outcome {
    let mut compared = 0;
    for file in [tables(&published("intel-perfmon")?), tables(&published("pmu-events")?)].concat() {
        let python =
            Command::new("python3").args(["-c", include_str!("metrics.py")]).arg(&file).output();
        let python = python.map_err(|why| format!("it needs python3: {why}"))?;
        let expected: Value =
            serde_json::from_slice(&python.stdout).unwrap_or_else(|_| panic!("{python:?}"));
        let metrics = read_table(&file).unwrap();
        // Zen 4's table has two of its metrics twice.
        let names = std::collections::BTreeSet::from_iter(metrics.iter().map(|it| &it.name));
        assert_eq!(names.len(), expected.as_object().unwrap().len(), "{file:?}");
        for metric in metrics {
            let ours =
                metric.formula.expect(&metric.name).value(value_of).map(|it| it * metric.scale);
            let agree = match (&ours, expected[&metric.name].as_f64()) {
                (Ok(ours), Some(theirs)) => (ours - theirs).abs() <= 1e-9 * theirs.abs().max(1e-3),
                (ours, theirs) => ours.is_err() && theirs.is_none(),
            };
            assert!(agree, "{file:?}: {} is {ours:?}, not {}", metric.name, expected[&metric.name]);
            compared += usize::from(ours.is_ok());
        }
    }
    assert!(compared > 800, "{compared}");
    Ok(())
}

pub fn each_cpus_metrics_are_found_with_their_tree() -> Outcome {
    for (cpu, layout, roots, name, parent) in [
        (SKYLAKE, "intel-perfmon", 4, "Memory_Bound", "Backend_Bound"),
        (SAPPHIRE_RAPIDS, "intel-perfmon", 4, "L3_Miss_Bound", "Memory_Bound"),
        ("GenuineIntel-6-97", "intel-perfmon", 4, "Fetch_Latency", "Frontend_Bound"),
        (ZEN_4, "pmu-events", 5, "backend_bound_memory", "backend_bound"),
    ] {
        let all = of_cpu(cpu.parse().unwrap(), Some(vec![published(layout)?])).unwrap();
        let nodes = || all.iter().filter_map(|it| Some((&it.name, it.node.as_ref()?)));
        assert_eq!(nodes().filter(|(_, node)| node.parent.is_none()).count(), roots, "{cpu}");
        assert_eq!(nodes().find(|it| it.0 == name).unwrap().1.parent.as_deref(), Some(parent));
    }
    Ok(())
}

pub fn events_outside_the_cores_get_their_encodings() -> Outcome {
    for (cpu, layout, name, expected) in [
        (
            SAPPHIRE_RAPIDS,
            "intel-perfmon",
            "unc_m_cas_count.rd",
            "uncore_imc/event=0x5,umask=0xcf/",
        ),
        (
            SAPPHIRE_RAPIDS,
            "intel-perfmon",
            "UNC_CHA_TOR_INSERTS.IA_MISS_DRD",
            "uncore_cha/event=0x35,umask=0xc817fe01/",
        ),
        (
            SAPPHIRE_RAPIDS,
            "intel-perfmon",
            "UNC_IIO_DATA_REQ_OF_CPU.MEM_READ.PART0",
            "uncore_iio/event=0x83,umask=0x4,ch_mask=0x1,fc_mask=0x7/",
        ),
        (ZEN_3, "pmu-events", "remote_outbound_data_controller_0", "amd_df/config=0x7000002c7/"),
        (ZEN_4, "pmu-events", "local_processor_read_data_beats_cs0", "amd_df/config=0x700fe1f/"),
        (
            ZEN_4,
            "pmu-events",
            "l3_xi_sampled_latency.dram_near",
            "amd_l3/config=0x303c000000001ac/",
        ),
        (ZEN_4, "pmu-events", "umc_act_cmd.rd", "amd_umc/event=0x5,rdwrmask=0x1/"),
    ] {
        let found = match built_in(cpu).with_table_dirs(vec![published(layout)?]).resolve(name) {
            Err(Error::Outside { on_linux }) => on_linux,
            other => other.unwrap().on_linux(),
        };
        assert_eq!(found.as_deref(), Some(expected));
    }
    Ok(())
}
