//! The text form of a record.

use std::io::{self, Write};

use pmc_abi::log::Record;
use pmc_abi::{CounterId, CpuType};

use crate::Summary;
use crate::summary::allocated_name;
use crate::text::{Escaped, hex};

/// Prints a record as FreeBSD's `pmcstat -R` does, and our additions in the same style.
///
/// Like that program, it prints nothing for a [`Record::CloseLog`]. Control characters, invalid
/// UTF-8, `"` and `\` in names and paths are escaped. `summary` names an allocation that has no
/// name of its own, and should have been fed the record first.
///
/// ```
/// use pmclog::{Record, Summary};
///
/// let mut text = Vec::new();
/// pmclog::dump(&Record::ProcFork { parent: 70, child: 71 }, &Summary::default(), &mut text)?;
/// assert_eq!(text, b"fork      70 71\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn dump(record: &Record<'_>, summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    macro_rules! line {
        ($label:literal, $($fields:tt)*) => {
            writeln!(out, "{:<9} {}", $label, format_args!($($fields)*))
        };
    }
    let name_of = |id, event, flags, name: &[u8]| match summary.counter(id) {
        Some(counter) if name.is_empty() => counter.name.clone(),
        _ => allocated_name(id, event, flags, name),
    };
    match *record {
        Record::Initialize { version, cpu_type, .. } => {
            line!("initlog", "{version:#x} \"{}\"", cpu_name(cpu_type))
        }
        Record::CallChain { pid, id: CounterId(id), cpu, user, addresses, .. } => {
            let ring = if user { 'u' } else { 's' };
            line!("callchain", "{pid} {id:#x} {cpu} {} {ring}", addresses.len())?;
            addresses.iter().try_for_each(|address| line!("...", "{address:#x}"))
        }
        Record::CloseLog => Ok(()),
        Record::DropNotify => line!("drop", ""),
        Record::MapIn { pid, start, path } => {
            line!("map-in", "{pid} {start:#x} \"{}\"", Escaped(path))
        }
        Record::MapOut { pid, start, end } => line!("map-out", "{pid} {start:#x} {end:#x}"),
        Record::Allocate { id, event, flags, .. } => {
            let name = name_of(id, event, flags, b"");
            line!("allocate", "{:#x} \"{name}\" {:#x}", id.0, flags.bits())
        }
        Record::AllocateDyn { id, event, flags, name, .. } => {
            let name = name_of(id, event, flags, name);
            line!("allocatedyn", "{:#x} \"{name}\" {:#x}", id.0, flags.bits())
        }
        Record::Attach { id: CounterId(id), pid, path } => {
            line!("attach", "{id:#x} {pid} \"{}\"", Escaped(path))
        }
        Record::Detach { id: CounterId(id), pid } => line!("detach", "{id:#x} {pid}"),
        Record::ProcCsw { id: CounterId(id), pid, value, .. } => {
            line!("cswval", "{id:#x} {pid} {}", value.cast_signed())
        }
        Record::ProcExec { id: CounterId(id), pid, interpreter_base, load_bias, path } => {
            let path = Escaped(path);
            line!("exec", "{id:#x} {pid} {interpreter_base:#x} {load_bias:#x} \"{path}\"")
        }
        Record::ProcExit { id: CounterId(id), pid, value } => {
            line!("exitval", "{id:#x} {pid} {}", value.cast_signed())
        }
        Record::ProcFork { parent, child } => line!("fork", "{parent} {child}"),
        Record::SysExit { pid } => line!("exit", "{pid}"),
        Record::UserData { value } => line!("userdata", "{value:#x}"),
        Record::ThreadCreate { tid, pid, flags, name } => {
            line!("thr-create", "{} {pid} {flags:x} \"{}\"", tid.cast_signed(), Escaped(name))
        }
        Record::ThreadExit { tid } => line!("thr-exit", "{}", tid.cast_signed()),
        Record::ProcCreate { pid, flags, name } => {
            line!("create", "{pid} {flags:x} \"{}\"", Escaped(name))
        }
        Record::Format { version } => line!("format", "{version}"),
        Record::EventName { id: CounterId(id), name } => {
            line!("event", "{id:#x} \"{}\"", Escaped(name))
        }
        Record::MappingDetail { pid, start, length, file_offset, build_id } => {
            line!("mapping", "{pid} {start:#x} {length:#x} {file_offset:#x} \"{}\"", hex(build_id))
        }
        Record::Lost { id: CounterId(id), cpu, samples } => {
            line!("lost", "{id:#x} {cpu} {samples}")
        }
        Record::LostRecords { records } => line!("lost-records", "{records}"),
        Record::Throttled { id: CounterId(id), times } => line!("throttled", "{id:#x} {times}"),
        Record::Totals { id: CounterId(id), events, samples_taken, samples_lost } => {
            line!("totals", "{id:#x} {events} {samples_taken} {samples_lost}")
        }
        Record::End => line!("end", ""),
        Record::Precise { id: CounterId(id), exact } => {
            line!("precise", "{id:#x} {}", if exact { "exact" } else { "next" })
        }
        Record::Branches { id: CounterId(id), branches } => {
            line!("branches", "{id:#x} {}", branches.len())?;
            branches.iter().try_for_each(|branch| {
                let guess = if branch.is_mispredicted() { 'M' } else { 'P' };
                line!("...", "{:#x} {:#x} {guess} {}", branch.from, branch.to, branch.cycles)
            })
        }
        Record::Counts { id: CounterId(id), counts } => {
            line!("counts", "{id:#x} {}", counts.len())?;
            counts.iter().try_for_each(|count| line!("...", "{:#x} {}", count.id.0, count.events))
        }
        Record::Energy { id: CounterId(id), package, microjoules } => {
            let figures = microjoules.map(|figure| figure.map_or("-".into(), |it| it.to_string()));
            line!("energy", "{id:#x} {package} {}", figures.join(" "))
        }
        Record::Overflows { id: CounterId(id), cpu, overflows } => {
            line!("overflows", "{id:#x} {cpu} {overflows}")
        }
        Record::UserStack { id: CounterId(id), registers, bytes } => {
            line!("stack", "{id:#x} {:#x} {:#x} {}", registers.pc, registers.sp, bytes.len())
        }
        Record::Resumed { id: CounterId(id), tid } => line!("resumed", "{id:#x} {tid}"),
        Record::Generated { pid } => line!("generated", "{pid}"),
        Record::Names { bytes, .. } => line!("names", "{}", bytes.len()),
        Record::Depth { addresses } => line!("depth", "{addresses}"),
        Record::Gap { id: CounterId(id), cause, figure } => {
            let names = [
                "unfinished",
                "kernel-time",
                "privileged",
                "crowded",
                "still-running",
                "disturbed",
                "children",
                "last-slices",
                "shared-loss",
                "earlier-waits",
                "stock-driver",
            ];
            let name = (1..).zip(names).find(|&(number, _)| number == cause.0);
            line!("gap", "{id:#x} {} {figure}", name.map_or(cause.0.to_string(), |it| it.1.into()))
        }
        Record::Share { id: CounterId(id), enabled_ns, running_ns } => {
            line!("share", "{id:#x} {enabled_ns} {running_ns}")
        }
        Record::Part { id: CounterId(id), kind, words } => {
            match kind {
                2 => line!("ibs-fetch", "{id:#x} {}", words.len()),
                3 => line!("ibs-op", "{id:#x} {}", words.len()),
                _ => line!("part", "{id:#x} {} {kind}", words.len()),
            }?;
            words.iter().try_for_each(|word| line!("...", "{word:#x}"))
        }
    }
}

/// A CPU type's name, or its number if it would only display as the generic one.
fn cpu_name(cpu_type: CpuType) -> String {
    let name = cpu_type.to_string();
    if cpu_type != CpuType::GENERIC && name == CpuType::GENERIC.to_string() {
        return format!("{:#x}", cpu_type.0);
    }
    name
}
