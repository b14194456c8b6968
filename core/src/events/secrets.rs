//! What in `attrs` may be a secret: an environment, a command line, a token or free metadata.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, MapArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::filter;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

pub use super::redact::redact;
use super::status::QUOTE;
use crate::{Notice, NoticeKind};

/// A name that contains one of these words may hold a secret.
const WORDS: &str = "env envs environ environment cmd cmdline command commandline argv args arguments metadata meta \
    secrets passwd pwd passphrase key creds credential credentials auth authorization cookie";
/// So may a name with a word that ends like this.
const ENDINGS: [&str; 5] = ["secret", "password", "apikey", "accesskey", "secretkey"];
/// After one of these words, `token` means a model's token, as in `ms_per_token`.
const BEFORE_A_MODELS_TOKEN: &str = "per / first last next";
/// `pass` means a password only after one of these words; otherwise it is a forward or backward pass.
const BEFORE_A_PASSWORD: &str = "db sql mysql pg redis smtp proxy user admin root";
/// A text with one of these holds a key, or a link that is signed with one.
const MARKS: [&str; 4] = ["PRIVATE KEY-----", "Signature=", "?sig=", "&sig="];
/// A text that sets one of these is an environment.
pub(super) const VARIABLES: &str = "PATH HOME USER LD_LIBRARY_PATH PYTHONPATH";
/// How the tokens of Hugging Face, GitHub, GitLab, AWS and model APIs begin.
const TOKEN_PREFIXES: [&str; 7] = ["hf_", "ghp_", "github_pat_", "glpat-", "AKIA", "ASIA", "sk-"];
/// A token has this many letters and digits in a row.
const MIN_TOKEN_LETTERS: usize = 20;
/// Further keys of one batch are counted without their name.
const MAX_NAMED_KEYS: usize = 32;
const SHOWN_BYTES: usize = 60;

/// Whether a column or a key of this name may hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        if (previous.is_lowercase() && letter.is_uppercase()) || letter == '/' || previous == '/' {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        previous = letter;
    }
    let words = Vec::from_iter(spaced.split(|c: char| !c.is_alphabetic() && c != '/').filter(|word| !word.is_empty()));
    let is_a_token = match words[..] {
        [.., before, "token"] => !is_in(BEFORE_A_MODELS_TOKEN, before),
        [.., before, "pass"] => is_in(BEFORE_A_PASSWORD, before),
        [.., last] => last.ends_with("token"),
        [] => false,
    };
    is_a_token || words.iter().any(|word| is_in(WORDS, word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether a text has a secret in it, at any depth of JSON, YAML, a Python literal or a list of `NAME=value`.
pub fn holds_secret(text: &str) -> bool {
    let is_nested = text.trim_start().starts_with(['{', '[']);
    let has_password =
        |url: &str| url.split(['/', ' ']).next().and_then(|it| it.split_once('@')?.0.find(':')).is_some();
    let is_telling = |(word, rest): (&str, &str)| {
        let after = rest.trim_start_matches(['"', '\'', '\\', ' ']);
        let is_set = after.starts_with(['=', ':']) && !after.starts_with("::");
        // In a list of pairs, a name is a value like any other.
        let is_name = is_set || word.starts_with("--") || (is_nested && !word.contains('-'));
        (is_name && is_secret_name(word))
            || (is_set && is_in(VARIABLES, word))
            || is_token(word)
            || (word == "Bearer" && rest.starts_with(' '))
            || rest.strip_prefix("://").is_some_and(has_password)
    };
    words(text).any(is_telling) || MARKS.iter().any(|mark| text.contains(mark))
}

/// Whether an entry of `attrs` is left out.
pub fn is_secret(key: &str, value: &str) -> bool {
    is_secret_key(key) || is_secret_value(key, value)
}

/// The column `attrs` without the entries that may be secrets. `report` is told of each key that has lost some.
pub fn remove(attrs: &ArrayRef, report: impl FnMut(Notice)) -> Result<ArrayRef, ArrowError> {
    let (Some(map), DataType::Map(field, is_sorted)) = (attrs.as_map_opt(), attrs.data_type()) else {
        return Ok(attrs.clone());
    };
    let (keys, values) = (map.keys().as_string::<i32>(), map.values().as_string::<i32>());
    let (mut known, mut losses) = (HashMap::new(), Losses::default());
    let (mut is_kept, mut lengths) = (vec![false; keys.len()], Vec::with_capacity(map.len()));
    for ends in map.value_offsets().windows(2) {
        let entries = ends[0] as usize..ends[1] as usize;
        for entry in entries.clone() {
            let key = keys.value(entry);
            let has_secret_key = *known.entry(key).or_insert_with(|| is_secret_key(key));
            if has_secret_key || (values.is_valid(entry) && is_secret_value(key, values.value(entry))) {
                losses.add(key);
            } else {
                is_kept[entry] = true;
            }
        }
        lengths.push(is_kept[entries].iter().filter(|is_kept| **is_kept).count());
    }
    if losses.0.is_empty() {
        return Ok(attrs.clone());
    }
    losses.notices().for_each(report);
    let entries = filter(map.entries(), &BooleanArray::from(is_kept))?.as_struct().clone();
    let nulls = NullBuffer::from_iter(lengths.iter().enumerate().map(|(row, length)| *length > 0 && map.is_valid(row)));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries, Some(nulls), *is_sorted)?))
}

/// How many entries each key has lost.
#[derive(Default)]
struct Losses<'a>(Vec<(Option<&'a str>, u64)>);

impl<'a> Losses<'a> {
    fn add(&mut self, key: &'a str) {
        let is_known = self.0.iter().any(|(known, _)| *known == Some(key));
        let key = Some(key).filter(|key| is_known || (self.0.len() < MAX_NAMED_KEYS && !holds_secret(key)));
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, count)) => *count += 1,
            None => self.0.push((key, 1)),
        }
    }

    fn notices(&self) -> impl Iterator<Item = Notice> {
        self.0.iter().map(|(key, count)| {
            let what =
                key.map_or("an entry".into(), |key| format!("{:?}", &key[..key.floor_char_boundary(SHOWN_BYTES)]));
            Notice::new(NoticeKind::Skipped, format!("{what} in `attrs` may hold a secret")).times(*count)
        })
    }
}

fn is_secret_key(key: &str) -> bool {
    is_secret_name(key) || holds_secret(key)
}

fn is_secret_value(key: &str, value: &str) -> bool {
    if key == QUOTE {
        return value.lines().any(|line| redact(line) != line);
    }
    !value.bytes().all(|byte| byte.is_ascii_digit()) && (holds_secret(value) || is_command_line(value))
}

/// A program, and then an option such as `--lr`.
pub(super) fn is_command_line(text: &str) -> bool {
    let is_option = |word: &str| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
    words(text).skip_while(|(word, _)| is_option(word)).any(|(word, _)| is_option(word))
}

pub(super) fn is_token(word: &str) -> bool {
    TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.split(['_', '-']).any(|run| run.len() >= MIN_TOKEN_LETTERS)
}

/// Each run of letters, digits, `_` and `-`, with the text after it.
pub(super) fn words(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    std::iter::from_fn(move || {
        let from_word = &text[text.find(is_in_word)?..];
        let word;
        (word, text) = from_word.split_at(from_word.find(|c| !is_in_word(c)).unwrap_or(from_word.len()));
        Some((word, text))
    })
}

pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_by_its_name_or_its_look_at_any_depth() {
        for name in
            ["env", "Command", "apiKey", "HFToken", "HF_TOKEN_2", "wandb/api.key", "DBPASSWORD", "db_pass", "pwd"]
        {
            assert!(is_secret(name, "1"), "{name}");
        }
        for value in [
            r#"{"optimizer": {"hub": {"hf_token": "x"}}}"#,
            r#"[{"name": "WANDB_API_KEY", "value": "x"}]"#,
            r#"{"a": "{\"password\": \"x\"}"}"#,
            "{'cmd': ['python']}",
            "lr: 1\napi_key: x",
            "A=1 HOME=/home/me",
            "--hf-token x",
            "python train.py --lr 1",
            r#"["python", "--lr"]"#,
            "postgres://me:x@db/runs",
            "Bearer x",
            "-----BEGIN RSA PRIVATE KEY-----",
            "https://bucket/data?X-Amz-Signature=0a1b",
            "hf_abcdefghijklmnopqrstuvwxyz01234567",
        ] {
            assert!(is_secret("note", value), "{value}");
        }
    }

    #[test]
    fn what_describes_a_job_is_kept() {
        for name in ["ms_per_token", "ms/token", "token_count", "tokens", "keyboard", "grid", "pass", "forward_pass"] {
            assert!(!is_secret(name, "1"), "{name}");
        }
        for value in [
            r#"{"model": "meta-llama/Llama-3", "lr": 0.1, "shape": [2, 3]}"#,
            "/home/me/env/lib/train.py(12): main",
            "bert/attention/key/kernel:0",
            "at::meta::add",
            "--use-fast-math",
            "BLOCK_M=128",
            "hf_llama_training_run_with_long_name",
            "http://node:80/a@b",
        ] {
            assert!(!is_secret("note", value), "{value}");
        }
    }
}
