//! Symbols as their source spells them.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// The longest symbol that the C++ runtime is given. Its work can grow fast with the length.
const RUNTIME_MAX: usize = 4096;

type Demangler =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

/// Has GCC's C++ runtime decode a symbol. `cpp_demangle` refuses the way in which GCC writes a member
/// of a template in an expression, and a machine that runs such a program has that runtime.
fn by_runtime(symbol: &[u8]) -> Option<String> {
    static DEMANGLER: OnceLock<Option<Demangler>> = OnceLock::new();
    // SAFETY: the library is never closed, and the C++ ABI gives the function that type.
    let demangler = (*DEMANGLER.get_or_init(|| unsafe {
        let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY);
        let function =
            (!library.is_null()).then(|| libc::dlsym(library, c"__cxa_demangle".as_ptr()))?;
        std::mem::transmute::<*mut libc::c_void, Option<Demangler>>(function)
    }))?;
    let symbol = CString::new(symbol).ok().filter(|_| symbol.len() <= RUNTIME_MAX)?;
    // SAFETY: given no buffer, it returns a string from `malloc`, or null.
    unsafe {
        let name = demangler(symbol.as_ptr(), null_mut(), null_mut(), null_mut());
        let text = (!name.is_null())
            .then(|| without_return_type(&CStr::from_ptr(name).to_string_lossy()).to_owned());
        libc::free(name.cast());
        text
    }
}

/// A declaration from its name on. The return type ends at the last space outside all brackets.
fn without_return_type(declaration: &str) -> &str {
    let (mut parentheses, mut angles) = (0, 0);
    let before = &declaration[..declaration.rfind(')').map_or(0, |at| at + 1)];
    for (at, byte) in before.bytes().enumerate().rev() {
        let is_operator = before[..before.floor_char_boundary(at)]
            .trim_end_matches(['<', '>', '-', '=', ' '])
            .ends_with("operator");
        match byte {
            b')' => parentheses += 1,
            b'(' => parentheses -= 1,
            _ if parentheses != 0 || (is_operator && angles == 0) => {}
            b'>' => angles += 1,
            b'<' => angles -= 1,
            b' ' if angles == 0 => return &declaration[at + 1..],
            _ => {}
        }
    }
    declaration
}

/// A symbol as its source spells it, as text.
pub(crate) fn readable(symbol: &[u8]) -> String {
    if let Some(target) = symbol.strip_suffix(b"@plt").filter(|it| !it.ends_with(b"@plt")) {
        return readable(target) + "@plt";
    }
    let rust =
        || Some(format!("{:#}", rustc_demangle::try_demangle(str::from_utf8(symbol).ok()?).ok()?));
    // A return type would hide the name in a narrow frame.
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok();
    // Without the prefix, a C function `f` would be read as the type `float`.
    let is_mangled = symbol.starts_with(b"_Z") || symbol.starts_with(b"_R");
    let name = is_mangled.then(|| rust().or_else(cpp).or_else(|| by_runtime(symbol))).flatten();
    crate::text(name.as_ref().map_or(symbol, String::as_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_and_rust_are_demangled_and_c_is_not() {
        for (symbol, name) in [
            ("_ZN5space3fooIiEEvT_", "space::foo<int>(int)"),
            ("_ZN5space3fooEv@plt", "space::foo()@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("f", "f"),
            ("_Zebra\n", "_Zebra\\x0a"),
        ] {
            assert_eq!(readable(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn a_return_type_is_left_out() {
        for (declaration, name) in [
            (
                "std::enable_if<a<b, c>::value, void>::type std::swap<int>(int&, int&)",
                "std::swap<int>(int&, int&)",
            ),
            (
                "if_<(1)>(2)>::type a<b, c>::operator<< <int>(unsigned int) const",
                "a<b, c>::operator<< <int>(unsigned int) const",
            ),
            ("a<b, c>::a(int)", "a<b, c>::a(int)"),
        ] {
            assert_eq!(without_return_type(declaration), name);
        }
    }
}
