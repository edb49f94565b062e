//! One file's unwind tables, and which kind of step they call for at each address.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{
    AArch64, BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, RegisterRule,
    UnwindContext, UnwindSection, X86_64, constants,
};
use object::{Object, ObjectSection, ObjectSegment};

use crate::native::IS_ARM64;

/// The dynamic linker's first few instructions have no table.
const ENTRY_BYTES: u64 = 128;

/// How to get from a function to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// It begins a thread, and has none.
    Root,
    /// `framehop` can follow the table.
    Described,
    /// It has aligned its stack, and keeps the old stack pointer at this offset from its frame pointer.
    Realigned(i64),
    /// The table needs a register that a sample does not have.
    Unknown,
    /// No table covers it, though the file has some. It is a stub, assembly or a signal's trampoline.
    Undescribed,
    /// There is nothing to go by but its frame pointer.
    Framed,
}

type Section = (Range<u64>, Arc<[u8]>);

pub(crate) struct Tables {
    /// The place in the file of each segment, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// These are copies, since a mapped file that is rewritten would raise SIGBUS.
    frames: Option<Section>,
    index: Option<Section>,
    /// The code and the offset of each entry, in order, if the file has no index.
    listed: Vec<(u64, usize)>,
    entry: u64,
    /// Whether it has Python's interpreter, whose trampolines keep no frame pointer.
    pub is_python: bool,
    steps: HashMap<u64, Step>,
}

impl Tables {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok().filter(Object::is_64)?;
        let section = |name| {
            let section = file.section_by_name(name)?;
            Some((
                section.address()..section.address().checked_add(section.size())?,
                section.data().ok()?.into(),
            ))
        };
        let segment = |it: object::Segment<'_, '_>| {
            let (offset, size) = it.file_range();
            (offset..offset.saturating_add(size), it.address())
        };
        let names =
            file.section_by_name(".dynstr").and_then(|it| it.data().ok()).unwrap_or_default();
        let mut this = Self {
            segments: file.segments().map(segment).collect(),
            frames: section(".eh_frame"),
            index: section(".eh_frame_hdr"),
            listed: Vec::new(),
            entry: file.entry(),
            is_python: names
                .split(|&byte| byte == 0)
                .any(|name| name == b"_PyEval_EvalFrameDefault"),
            steps: HashMap::default(),
        };
        if let (None, Some((_, frames))) = (&this.index, &this.frames) {
            let (bases, frames) = (this.bases(), EhFrame::new(frames, LittleEndian));
            let mut entries = frames.entries(&bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
                {
                    this.listed.push((entry.initial_address(), entry.offset()));
                }
            }
            this.listed.sort_unstable();
        }
        Some(this)
    }

    /// The same for `framehop`, as if its address 0 were at `base`.
    pub fn module(&self, base: u64) -> Module<Arc<[u8]>> {
        let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
            (self.frames.clone().unzip(), self.index.clone().unzip());
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..Default::default()
        };
        Module::new(String::new(), base..base + (1 << 32), base, sections)
    }

    /// The linked address of an offset in the file.
    pub fn address(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&offset))?;
        address.checked_add(offset - range.start).filter(|&address| address < 1 << 32)
    }

    pub fn step(&mut self, address: u64) -> Step {
        if let Some(&step) = self.steps.get(&address) {
            return step;
        }
        let step = self.look_up(address).unwrap_or(match &self.frames {
            _ if self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_BYTES => Step::Root,
            Some(_) => Step::Undescribed,
            None => Step::Framed,
        });
        *self.steps.entry(address).or_insert(step)
    }

    fn bases(&self) -> BaseAddresses {
        let start =
            |section: &Option<Section>| section.as_ref().map_or(0, |(range, _)| range.start);
        BaseAddresses::default()
            .set_eh_frame(start(&self.frames))
            .set_eh_frame_hdr(start(&self.index))
    }

    fn look_up(&self, address: u64) -> Option<Step> {
        let (bases, frames) = (self.bases(), EhFrame::new(&self.frames.as_ref()?.1, LittleEndian));
        let entry = match &self.index {
            Some((_, index)) => {
                let index = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
                index.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
            }
            None => {
                let &(_, offset) =
                    self.listed[..self.listed.partition_point(|it| it.0 <= address)].last()?;
                frames.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset)
            }
        };
        let entry = entry.ok().filter(|it| it.contains(address) && !it.is_signal_trampoline())?;
        let mut context = UnwindContext::new();
        // `framehop` cannot read the table of a function that signs its return address.
        let Ok(row) = entry.unwind_info_for_address(&frames, &bases, &mut context, address) else {
            return Some(Step::Framed);
        };
        let (link, known) = if IS_ARM64 {
            (AArch64::X30, [AArch64::SP, AArch64::X29])
        } else {
            (X86_64::RA, [X86_64::RSP, X86_64::RBP])
        };
        Some(match (row.register(link), row.cfa()) {
            (Some(RegisterRule::Undefined), _) => Step::Root,
            (Some(RegisterRule::Register(_)), _) => Step::Unknown,
            (_, CfaRule::RegisterAndOffset { register, .. }) if known.contains(register) => {
                Step::Described
            }
            (_, CfaRule::RegisterAndOffset { .. }) => Step::Unknown,
            (_, CfaRule::Expression(expression)) => {
                of_expression(expression.get(&frames).ok()?.0.slice())
            }
        })
    }
}

/// Compilers write two expressions for a frame's address: that of a PLT, and that of an aligned stack.
fn of_expression(code: &[u8]) -> Step {
    const FROM_FP: u8 = constants::DW_OP_breg6.0;
    const FROM_SP: u8 = constants::DW_OP_breg7.0;
    const FROM_PC: u8 = constants::DW_OP_breg16.0;
    const LOAD: u8 = constants::DW_OP_deref.0;
    match *code {
        [FROM_SP, _, FROM_PC, ..] => Step::Described,
        // The offset has seven bits.
        [FROM_FP, offset, LOAD] => Step::Realigned(((offset << 1).cast_signed() >> 1).into()),
        _ => Step::Unknown,
    }
}
