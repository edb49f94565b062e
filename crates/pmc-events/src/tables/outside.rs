//! A table's events of the units outside the cores, as Linux's PMUs take them.

use super::fields::Fields;
use crate::Error;

/// Linux's name for the PMUs of a table's unit.
fn pmu(unit: &str) -> String {
    match unit.to_ascii_lowercase().as_str() {
        "cbo" => "uncore_cbox".into(),
        "sbo" => "uncore_sbox".into(),
        "imph-u" => "uncore_arb".into(),
        "ncu" | "clock" => "uncore_clock".into(),
        "l3pmc" => "amd_l3".into(),
        "dfpmc" => "amd_df".into(),
        "umcpmc" => "amd_umc".into(),
        // As in "UPI LL".
        unit => format!("uncore_{}", unit.trim_end_matches(" ll")),
    }
}

/// The event as `PMU/TERMS/`, unless it needs what its entry does not give.
fn in_perfs_form(fields: &Fields) -> Option<String> {
    let number = |field| fields.number(field, u64::MAX).ok();
    let says = |field, start| {
        fields.text(field).is_some_and(|it| it.to_ascii_lowercase().starts_with(start))
    };
    let pmu = pmu(&fields.text("Unit")?);
    // Arm's units each have their own terms, and a free-running counter has another PMU.
    if pmu.contains([',', '/', ' ']) || says("CounterType", "freerun") {
        return None;
    } else if says("Counter", "fixed") {
        return Some(format!("{pmu}/event=0xff/"));
    }
    let (ports, flows) = (number("PortMask")?, number("FCMask")?);
    // Those two masks take the bits of the extension.
    let unit_mask =
        number("UMask")? | if ports | flows == 0 { number("UMaskExt")? << 8 } else { 0 };
    // The kinds of unit have these three in the same bits, under different names.
    let common =
        number("CounterMask")? << 24 | number("Invert")? << 23 | number("EdgeDetect")? << 18;
    let event = number("EventCode")? | number("ExtSel")? << 8;
    let terms = [
        ("config", common),
        ("event", event),
        ("umask", unit_mask),
        ("ch_mask", ports),
        ("fc_mask", flows),
        ("rdwrmask", number("RdWrMask")?),
    ];
    let given = terms.into_iter().filter(|&(name, value)| value != 0 || name == "event");
    let mut terms = Vec::from_iter(given.map(|(name, value)| format!("{name}={value:#x}")));
    match (
        fields.text("Filter").filter(|it| !it.eq_ignore_ascii_case("na")),
        number("FILTER_VALUE")?,
    ) {
        (None, _) => {}
        (Some(filter), _) if filter.contains('=') && !filter.contains('/') => {
            terms.push(filter.into_owned())
        }
        (Some(filter), value @ 1..) if filter == "Filter1" => {
            terms.push(format!("config1={:#x}", value << 32))
        }
        _ => return None,
    }
    Some(format!("{pmu}/{}/", terms.join(",")))
}

/// Why no class counts an entry that has a `Unit`.
pub(crate) fn error(fields: &Fields) -> Error {
    Error::Outside { on_linux: in_perfs_form(fields) }
}
