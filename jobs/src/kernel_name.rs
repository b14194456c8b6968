//! Makes the names of kernels readable.

use std::borrow::Cow;
use std::fmt;

/// Words of a signature that say nothing about the kernel.
const FILLERS: &[&str] = &[
    "void",
    "bool",
    "char",
    "long",
    "const",
    "unsigned",
    "true",
    "false",
    "anonymous",
    "namespace",
    "unnamed",
    "lambda",
    "instance",
    "operator",
    "array",
    "Array",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
    "TensorIterator",
    "TensorIteratorBase",
];
const MAX_NAME_CHARS: usize = 64;
/// Demangling takes time and memory that can grow faster than the name.
const MAX_MANGLED_BYTES: usize = 4096;

/// A kernel's name for people: demangled, and if it is long, without its namespaces, parameters and numbers.
///
/// Its template arguments stay as far as they fit, since they are all that tells one elementwise kernel from the next.
pub fn short_name(name: &str) -> Cow<'_, str> {
    let name = demangled(name);
    if name.chars().count() <= MAX_NAME_CHARS {
        return name;
    }
    let mut short = name.to_string();
    if let Some(signature) = name.strip_prefix("void ") {
        let mut words: Vec<&str> = Vec::new();
        for path in signature.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').take(256) {
            let word = path.rsplit(':').next().unwrap_or(path);
            let is_telling = word.len() > 3 && !word.starts_with(char::is_numeric) && !FILLERS.contains(&word);
            if is_telling && !words.contains(&word) {
                words.push(word);
            }
        }
        if let [stem, arguments @ ..] = words.as_slice() {
            short = if arguments.is_empty() { stem.to_string() } else { format!("{stem}<{}>", arguments.join(" ")) };
        }
    }
    match short.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}...", &short[..end]).into(),
        None => short.into(),
    }
}

/// A C++ symbol as its source spells it, and any other name as it is.
pub fn demangled(name: &str) -> Cow<'_, str> {
    let spell = || {
        let mut text = Bounded(String::new());
        let symbol = cpp_demangle::Symbol::new(name.as_bytes()).ok()?;
        // A text that was cut at the bound still begins with the function's name.
        let is_whole = symbol.structured_demangle(&mut text, &Default::default()).is_ok();
        (is_whole || text.0.len() > MAX_MANGLED_BYTES).then_some(text.0)
    };
    (name.starts_with("_Z") && name.len() <= MAX_MANGLED_BYTES).then(spell).flatten().map_or(name.into(), Cow::Owned)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_MANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_demangled_and_long_signatures_keep_what_tells_them_apart() {
        assert_eq!(short_name("_ZN5flash10fwd_kernelEPfi"), "flash::fwd_kernel(float*, int)");
        assert_eq!(short_name("_Zebra"), "_Zebra");
        let add = "void at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<float>, bool>(int, char*)";
        assert_eq!(short_name(add), "vectorized_elementwise_kernel<AddFunctor float>");
    }
}
