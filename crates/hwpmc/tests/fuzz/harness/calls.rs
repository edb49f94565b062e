//! Making up a system call.

use std::os::fd::AsRawFd;

use arbitrary::{Result, Unstructured};
use pmc_abi::op::{self, Allocate, AllocateHybrid, AllocateNamed, ConfigureLog};
use pmc_abi::{CPU_ANY, Caps, Class, CounterId, Flags, MdFields, Mode, PERIOD_MAX, VERSION};
use zerocopy::{FromBytes, IntoBytes};

use super::{Actor, World, one_in};
use pmc_sim::requests;

/// Enough for any answer.
const MEMORY: usize = 8192;

/// An operation and its argument.
pub(super) type Call = (u32, Vec<u8>);

pub(super) const ALLOCATIONS: [u32; 4] =
    [op::PMCALLOCATE, op::ALLOCATENAMED, op::ALLOCATEHYBRID, op::ALLOCATETHREAD];

fn number(input: &mut Unstructured<'_>) -> Result<u64> {
    input.choose(&[0, 0, 0, 0, 0, 0, 1, 1000, 1500, 1 << 31, PERIOD_MAX, u64::MAX]).copied()
}

impl World<'_> {
    fn id(&self, input: &mut Unstructured<'_>, actor: Actor) -> Result<CounterId> {
        let is_any = one_in(input, 16)?;
        let counters =
            self.counters.iter().rev().filter(|&&(owner, _)| is_any || owner == actor.pid);
        let ids: Vec<_> = counters.map(|&(_, id)| id).collect();
        Ok(input.choose(&ids).copied().unwrap_or(self.bystander.1[0]))
    }

    fn request(&self, input: &mut Unstructured<'_>) -> Result<Allocate> {
        // The machine's own classes come up the most.
        let has = |class| self.sim.in_kernel(|driver, _| driver.classes().ops(class).is_some());
        let is_any = one_in(input, 16)?;
        let all: Vec<_> = requests::all().filter(|it| is_any || has(Class(it.class))).collect();
        let mut request = *input.choose(&all)?;
        let mode = Mode::from_raw(*input.choose(&[3, 2, 2, 1, 0])?).expect("there are four");
        let mut likely = Flags::SAMPLE_COUNTS | Flags::DESCENDANTS | Flags::CALLCHAIN;
        if mode.is_sampling() {
            likely |= Flags::USERCALLCHAIN | Flags::BRANCHES | Flags::ENERGY | Flags::ROTATES;
            request.caps = *input.choose(&[0, 0, Caps::USER.bits(), Caps::PRECISE.bits()])?;
        }
        let logs = Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT;
        for flag in Flags::all().iter().filter(|&flag| (likely | logs).contains(flag)) {
            request.flags |= if one_in(input, 7)? { flag.bits() } else { 0 };
        }
        request.flags |= match input.int_in_range(0..=11)? {
            turn @ 9.. if !mode.is_sampling() => (turn - 8) << op::TURN_SHIFT,
            11 => Flags::OVERFLOWS_ONLY.bits(),
            _ => 0,
        };
        let cpu = if mode.is_system() { input.int_in_range(0..=self.cpus)? } else { CPU_ANY };
        Ok(Allocate { mode: mode as u32, cpu, count: number(input)?, ..request })
    }

    fn well_formed(&self, input: &mut Unstructured<'_>, actor: Actor) -> Result<Call> {
        let words = |words: &[u32]| words.as_bytes().to_vec();
        let (id, cpu) = (self.id(input, actor)?, input.int_in_range(0..=self.cpus)?);
        Ok(match input.int_in_range(0..=31)? {
            0..=7 => {
                let named = AllocateNamed { request: self.request(input)?, name: [b'x'; _] };
                let efficient =
                    *input.choose(&[named.request.md, MdFields::NONE, MdFields::of(0xC4)])?;
                let hybrid = AllocateHybrid { named, efficient };
                (*input.choose(&ALLOCATIONS[..3])?, hybrid.as_bytes().to_vec())
            }
            8 => {
                let requests: Vec<_> = requests::all().collect();
                (op::ALLOCATETHREAD, input.choose(&requests)?.as_bytes().to_vec())
            }
            9..=14 => (op::PMCSTART, words(&[id.0])),
            15..=18 => {
                let operations = [op::PMCATTACH, op::PMCATTACH, op::ATTACHONEXEC, op::PMCDETACH];
                let pid = input.choose(&self.actors)?.pid;
                (*input.choose(&operations)?, op::Attach { id, pid }.as_bytes().to_vec())
            }
            19..=21 => {
                let operations =
                    [op::PMCSTOP, op::PMCRELEASE, op::READ, op::READOVERFLOWS, op::GETCAPS];
                (*input.choose(&operations)?, words(&[id.0, cpu]))
            }
            22 => {
                let (flags, value) = (input.int_in_range(1..=3)? << 4, number(input)?);
                (op::PMCRW, op::ReadWrite { flags, id, value }.as_bytes().to_vec())
            }
            23 => {
                let count = number(input)?;
                (op::PMCSETCOUNT, op::SetCount { count, id, padding: 0 }.as_bytes().to_vec())
            }
            24 | 25 => {
                let count = input.int_in_range(1..=4)?;
                let mut memory = words(&[input.int_in_range(0..=2)?, count]);
                for _ in 0..count {
                    let id = self.id(input, actor)?;
                    memory.extend(op::Reading { id, ..Default::default() }.as_bytes());
                }
                (op::GROUP, memory)
            }
            26..=28 => (op::CONFIGURELOG, words(&[0, *input.choose(&[0, 0, 0, u32::MAX])?])),
            29 => (*input.choose(&[op::FLUSHLOG, op::WRITELOG, op::CLOSELOG])?, vec![]),
            30 => match input.int_in_range(0..=5)? {
                0 => (op::PMCADMIN, words(&[cpu, 0, input.int_in_range(0..=40)?, id.0 & 1])),
                1 => (op::GETPMCINFO, words(&[cpu])),
                2 => (op::GETDYNEVENTINFO, words(&[Class::SOFT.0])),
                3 => (op::GETFEATURES, words(&[cpu])),
                4 => (
                    *input.choose(&[op::GETCPUINFO, op::GETDRIVERSTATS, op::GETEXTENSIONS])?,
                    vec![],
                ),
                _ => (op::GETMODULEVERSION, words(&[VERSION])),
            },
            _ => (input.int_in_range(0..=1)? << 8 | input.int_in_range(0..=19)?, words(&[cpu])),
        })
    }

    /// Makes up any call, or all those that get a counter going.
    pub(super) fn calls(&mut self, input: &mut Unstructured<'_>, actor: Actor) -> Result<()> {
        if !one_in(input, 4)? {
            let call = self.well_formed(input, actor)?;
            return self.call(input, actor, call);
        }
        let (request, before) = (self.request(input)?, self.counters.len());
        self.call(input, actor, (op::CONFIGURELOG, vec![]))?;
        self.call(input, actor, (op::ALLOCATENAMED, request.as_bytes().to_vec()))?;
        let Some(&(_, id)) = self.counters.get(before) else { return Ok(()) };
        let target = if input.arbitrary()? { *input.choose(&self.actors)? } else { actor };
        let attach = op::Attach { id, pid: target.pid };
        self.call(input, actor, (op::PMCATTACH, attach.as_bytes().to_vec()))?;
        self.call(input, actor, (op::PMCSTART, id.as_bytes().to_vec()))?;
        self.work(input, target.thread)?;
        let (operation, words) = if id.mode().is_sampling() {
            (op::READOVERFLOWS, [id.0, 0])
        } else {
            (op::PMCGETMSR, [0, id.0])
        };
        self.call(input, actor, (operation, words.as_bytes().to_vec()))
    }

    /// Returns the call with all the caller's memory, and most often as it was.
    pub(super) fn damage(
        &self,
        input: &mut Unstructured<'_>,
        (mut operation, mut memory): Call,
    ) -> Result<Call> {
        let (used, mut length) = (memory.len().clamp(8, size_of::<Allocate>()), MEMORY);
        memory.resize(MEMORY, 0);
        match input.int_in_range(0..=31)? {
            25..=28 => memory[input.choose_index(used)?] = input.arbitrary()?,
            29 => memory[input.choose_index(used)?..][..8]
                .copy_from_slice(&input.arbitrary::<[u8; 8]>()?),
            30 => length = input.arbitrary::<u8>()?.into(),
            31 => {
                operation = *input.choose(&[operation, operation, u32::MAX])?;
                let length = input.arbitrary::<u8>()?;
                input.fill_buffer(&mut memory[..length.into()])?;
            }
            _ => {}
        }
        self.tame(operation, &mut memory);
        memory.truncate(length);
        Ok((operation, memory))
    }

    /// Takes out what would trouble the host or the model, rather than the driver.
    fn tame(&self, operation: u32, memory: &mut [u8]) {
        if operation == op::CONFIGURELOG {
            // A simulated program's descriptors are the host's, so it gets a new file or none.
            let (mut request, _) = ConfigureLog::read_from_prefix(memory).expect("it fits");
            request.fd = match request.fd {
                0 => self.logs[self.logs.len() - 1].0.as_raw_fd(),
                1.. => i32::MAX,
                negative => negative,
            };
            request.write_to_prefix(memory).expect("it fits");
        }
    }
}
