//! The forms of launchers' prefixes. A new launcher is one more entry in [`FORMS`].

use std::sync::LazyLock;

use super::Prefix;

/// Each is tried once, from the outermost to the innermost. [`Prefix::field`] says what the fields match.
pub(super) const FORMS: &[&str] = &[
    // `kubectl logs --prefix`, and Docker Compose
    "[pod/{host}/{name}] ",
    "{bare_host} {spaces}| ",
    // Container runtimes, and CI systems
    "{time} stdout {word} ",
    "{time} stderr {word} ",
    "{time} {number}O ",
    "{time} {number}E ",
    "{time} ",
    "[{time}] ",
    // SkyPilot
    "({name}, rank={task}, pid={pid}, ip={host}) ",
    "({name}, rank={task}, pid={pid}) ",
    // `srun --label`
    "{spaces}{task}: ",
    "{spaces}{task}:{end}",
    // Open MPI, Horovod, SageMaker and Cray's PALS
    "[{name},{task}]<std{word}>:",
    "[{task}]<std{word}>:",
    "[{number},mpirank:{task},{host}]<std{word}>:",
    "{bare_host} {task}: ",
    // pdsh, which DeepSpeed's launcher uses
    "{bare_host}: ",
    "{bare_host}:{end}",
    // TorchX and NeMo-Run
    "{role}/{task} [{local_rank}]:",
    "{role}/{task} ",
    // Ray
    "({name} pid={pid}, ip={host}) ",
    "({name} pid={pid}) ",
    "(pid={pid}, ip={host}) ",
    "(pid={pid}) ",
    // `torchrun --tee`. Its role can be `rank`, so `Prefixes::split` reads that one.
    "[{other_role}{local_rank}]:",
    "[{bare_host}:{local_rank}]:",
    // Primus
    "[{number} {number}:{number}:{number}][rank-{rank}/{world_size}]",
    "[rank-{rank}/{world_size}]",
];
pub(super) const RANK: &str = "[rank{rank}]:";
pub(super) const DEFAULT_ROLE: &str = "[default{local_rank}]:";

/// With a number after them, these begin a program's own lines.
#[rustfmt::skip]
const NOT_HOSTS: &[&str] = &[
    "acc", "batch", "bf", "block", "conv", "cuda", "detectron", "ep", "epoch", "eth", "eval", "f", "fc", "fold", "fp",
    "gpt", "ib", "int", "it", "iter", "iteration", "layer", "llama", "loss", "md", "mlx", "phase", "python", "rank",
    "resnet", "round", "sha", "slurmstepd", "stage", "step", "task", "test", "top", "train", "val", "zero",
];
/// The hosts that need no digit in their name.
const PLAIN_HOSTS: &[&str] = &["localhost", "master", "worker"];

impl<'a> Prefix<'a> {
    /// With all of the [`FORMS`] read that `line` begins with.
    pub(super) fn of_forms(line: &'a str) -> Self {
        static MARKS: LazyLock<Vec<u8>> =
            LazyLock::new(|| FORMS.iter().map(|it| mark_of_form(it).unwrap_or(0)).collect());
        let (mut prefix, mut next) = (Prefix { text: line, ..Prefix::default() }, 0);
        while let Some(mark) = mark(prefix.text) {
            let mut forms = memchr::memchr_iter(mark, &MARKS).filter(|at| *at >= next);
            let Some((at, inner)) = forms.find_map(|at| Some((at, prefix.after(FORMS[at])?))) else { break };
            (prefix, next) = (inner, at + 1);
        }
        prefix
    }

    /// With the prefix of this form read, if the text begins with one.
    #[inline]
    pub(super) fn after(&self, form: &str) -> Option<Self> {
        let is_alike = |(wanted, byte): (u8, u8)| wanted == byte;
        let mut start = form.bytes().take_while(|byte| *byte != b'{').zip(self.text.bytes());
        if start.all(is_alike) { self.read(form) } else { None }
    }

    fn read(&self, mut form: &str) -> Option<Self> {
        let (mut prefix, mut is_bare) = (*self, false);
        while let Some(open) = form.bytes().position(|byte| byte == b'{') {
            let close = form.bytes().position(|byte| byte == b'}')?;
            prefix.text = prefix.text.strip_prefix(&form[..open])?;
            let field = &form[open + 1..close];
            prefix.field(field)?;
            is_bare |= field == "bare_host";
            form = &form[close + 1..];
        }
        prefix.text = prefix.text.strip_prefix(form)?;
        (!is_bare || is_host(prefix.host?)).then_some(prefix)
    }

    /// Moves past a field, and keeps its value.
    fn field(&mut self, field: &str) -> Option<()> {
        let is_in_word = |byte: u8| byte.is_ascii_alphabetic() || matches!(byte, b'-' | b'_');
        match field {
            "rank" => self.rank = Some(self.number()?),
            "local_rank" => self.local_rank = Some(self.number()?),
            "task" => self.task = Some(self.number()?),
            "pid" => self.pid = Some(self.number()?),
            "world_size" => self.world_size = Some(self.number()?),
            "number" => _ = self.number()?,
            "host" | "bare_host" => self.host = Some(self.take(is_in_host)?),
            "name" => _ = self.take(|byte| is_in_host(byte) || b"/@".contains(&byte))?,
            "word" => _ = self.take(is_in_word)?,
            "role" => _ = self.take(is_in_host).filter(|role| is_own_name(role))?,
            "other_role" => _ = self.take(is_in_word).filter(|role| is_own_name(role))?,
            "time" => {
                let is_date = |time: &&str| time.len() >= 19 && time.as_bytes()[10] == b'T';
                self.time = Some(self.take(|byte| byte.is_ascii_digit() || b"-+:.TZ".contains(&byte)).filter(is_date)?);
            }
            "spaces" => self.text = self.text.trim_start_matches(' '),
            _ => return self.text.is_empty().then_some(()),
        }
        Some(())
    }

    fn number(&mut self) -> Option<i64> {
        self.take(|byte| byte.is_ascii_digit())?.parse::<u32>().ok().map(i64::from)
    }

    /// The ASCII characters at the start that are wanted, if there are any.
    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<&'a str> {
        let (taken, rest) = self.text.split_at(self.text.bytes().take_while(|byte| is_wanted(*byte)).count());
        self.text = rest;
        Some(taken).filter(|taken| !taken.is_empty())
    }
}

/// The first byte of a form that is not in a field. A text can have that form only if its [`mark`] is the same.
fn mark_of_form(form: &str) -> Option<u8> {
    let mut literals = form.split('}').filter(|part| !part.starts_with('{'));
    if form.starts_with("{time}") { Some(b'T') } else { literals.next()?.bytes().next() }
}

/// The byte after the first name or number, or the `T` in a date.
fn mark(text: &str) -> Option<u8> {
    match text.as_bytes() {
        [b'0'..=b'9', _, _, _, b'-', _, _, _, _, _, b'T', ..] => Some(b'T'),
        _ => text.bytes().skip_while(|byte| *byte == b' ').find(|byte| !is_in_host(*byte)),
    }
}

fn is_in_host(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_')
}

/// Whether a name begins with a letter, and is not a word that programs number.
fn is_own_name(name: &str) -> bool {
    let word = &name[..name.bytes().take_while(u8::is_ascii_alphabetic).count()];
    let is_numbered = !name[word.len()..].contains(|letter: char| letter.is_ascii_alphabetic()) || word == "slurmstepd";
    let is_of_a_program = is_numbered && NOT_HOSTS.iter().any(|other| other.eq_ignore_ascii_case(word));
    !word.is_empty() && !is_of_a_program
}

/// Whether a word with nothing around it to say so is the name of a machine.
fn is_host(name: &str) -> bool {
    let is_address = || name.parse::<std::net::Ipv4Addr>().is_ok();
    let is_file = || [".py", ".sh", ".cc", ".cpp", ".so", ".error"].iter().any(|end| name.ends_with(end));
    // Errors and their modules have capitals after small letters, as in `c10d.DistError`.
    let is_code =
        || name.contains('_') || (name.contains(char::is_lowercase) && name[1..].contains(char::is_uppercase));
    let has_digit = name.bytes().any(|byte| byte.is_ascii_digit());
    PLAIN_HOSTS.contains(&name) || (has_digit && (is_address() || (is_own_name(name) && !is_file() && !is_code())))
}
