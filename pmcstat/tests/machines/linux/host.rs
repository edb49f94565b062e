//! Stands between a tool and the kernel: it notes each call, and turns it into one for two real CPUs.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use libpmc::OpenCall;

use super::machines::Machine;
use super::short::FASTEST;

const SOFTWARE: u32 = 1;
const CPU_CLOCK: u64 = 0;
const PAGE_FAULTS: u64 = 2;
const DUMMY: u64 = 9;

pub struct Host {
    pub machine: &'static Machine,
    pub root: PathBuf,
    pub calls: File,
    /// The first stands for the first kind of core, and the second for the second.
    pub real_cpus: [usize; 2],
}

/// Every field that a tool could get wrong for a counter, leaving out those that are 0.
fn describe(&OpenCall { attr, pid, cpu, group_fd }: &OpenCall) -> String {
    // SAFETY: each of these unions is of numbers of one size.
    let (period, config1, config2) = unsafe {
        (
            attr.__bindgen_anon_1.sample_period,
            attr.__bindgen_anon_3.config1,
            attr.__bindgen_anon_4.config2,
        )
    };
    let mut text =
        format!("{}:{:#x} {}", attr.type_, attr.config, if pid < 0 { "all" } else { "task" });
    text.extend((cpu >= 0).then(|| format!(" cpu={cpu}")));
    for (name, value) in [
        ("config1", config1),
        ("config2", config2),
        ("period", period),
        ("precise", attr.precise_ip()),
        ("freq", attr.freq()),
        ("pinned", attr.pinned()),
        ("no_user", attr.exclude_user()),
        ("no_kernel", attr.exclude_kernel()),
        ("no_hv", attr.exclude_hv()),
        ("inherit", attr.inherit()),
        ("threads_only", attr.inherit_thread()),
        ("on_exec", attr.enable_on_exec()),
        ("leader", attr.read_format >> 3 & 1),
        ("member", (group_fd >= 0).into()),
    ] {
        match value {
            0 => {}
            1 => text += &format!(" {name}"),
            _ => text += &format!(" {name}={value}"),
        }
    }
    text + "\n"
}

impl libpmc::Host for Host {
    fn root(&self) -> PathBuf {
        self.root.clone()
    }

    fn cpuid(&self, leaf: u32, _: u32) -> Option<[u32; 4]> {
        self.machine.cpuid(leaf)
    }

    fn perf_event_open(&self, call: &mut OpenCall) -> io::Result<()> {
        let (machine, attr) = (self.machine, call.attr);
        let is_hardware = attr.type_ != SOFTWARE;
        // The library's trials are on itself.
        if is_hardware && call.pid != 0 {
            (&self.calls).write_all(describe(call).as_bytes())?;
        }
        let is_generic = matches!(attr.type_, 0 | 3);
        let number = if is_generic { (attr.config >> 32) as u32 } else { attr.type_ };
        let kind = machine.cores.iter().position(|kind| kind.number == number);
        let is_elsewhere = |kind: usize| {
            u32::try_from(call.cpu)
                .is_ok_and(|cpu| !machine.cpus_of(&machine.cores[kind]).contains(&cpu))
        };
        // Of the generic events of caches, all have L1-dcache-load-misses, and P-cores L1-dcache-loads.
        let has_cache_event = attr.config as u32 == 0x1_0000 || attr.config == 4 << 32;
        if kind.is_some_and(is_elsewhere) || attr.type_ == 3 && !has_cache_event {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }

        let attr = &mut call.attr;
        if is_hardware {
            // SAFETY: the union is of two numbers.
            let period = unsafe { attr.__bindgen_anon_1.sample_period };
            let (samples, is_kept) = (period != 0, [0, FASTEST].contains(&period));
            (attr.type_, attr.config) = (SOFTWARE, if samples { CPU_CLOCK } else { PAGE_FAULTS });
            attr.__bindgen_anon_1.sample_period = if is_kept { period } else { 1_000_000 };
            attr.set_precise_ip(0);
        }
        let firsts = match machine.cores {
            [first, second, ..] => [first, second].map(|kind| machine.cpus_of(kind).start),
            _ => [0, 1],
        };
        if let Ok(cpu) = u32::try_from(call.cpu) {
            let real = firsts.iter().position(|&first| first == cpu);
            call.cpu = self.real_cpus[real.unwrap_or(0)] as i32;
            // Nothing runs on the other CPUs.
            if real.is_none() {
                attr.config = DUMMY;
                attr.set_mmap(0);
                attr.set_mmap2(0);
                attr.set_comm(0);
                attr.set_task(0);
            }
        } else if let Some(kind) = kind.filter(|_| machine.cores.len() > 1) {
            // Like a kind's event, one that is bound to a CPU waits while its thread is on another.
            call.cpu = self.real_cpus[kind % 2] as i32;
            if kind > 1 {
                attr.set_disabled(1);
                attr.set_enable_on_exec(0);
            }
        }
        Ok(())
    }
}
