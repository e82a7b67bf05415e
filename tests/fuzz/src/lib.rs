//! A seeded mutation fuzzer. It has no feedback from coverage, and so relies on samples that use every feature.
//!
//! `ISOTACH_FUZZ_CASES` sets the cases for each parser, and `ISOTACH_TEST_SEED` chooses others.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const USUAL_CASES: u64 = 500;

/// Values at the edges of our integer types and calendars, and text that breaks byte arithmetic.
#[rustfmt::skip]
const AWKWARD: [&str; 24] = [
    "0", "-1", "00", "255", "256", "65535", "65536", "2147483648", "4294967295", "4294967296", "9999",
    "9223372036854775807", "-9223372036854775808", "18446744073709551616", "1e308", "NaN", "0.0001",
    "é", "\u{1F300}", "\u{FEFF}", "\u{A0}", "\0", "\r\n", "\t",
];

/// Calls `parse` on mutations of `samples`, spliced with `words`, and fails with the first input that panics.
pub fn fuzz(samples: &[impl AsRef<[u8]>], words: &[&str], mut parse: impl FnMut(&[u8])) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let seed = setting("ISOTACH_TEST_SEED", 1);
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    let mut mutator = Mutator { dice: Pcg64::seed_from_u64(seed), samples: &samples, words };
    for case in 0..setting("ISOTACH_FUZZ_CASES", USUAL_CASES) {
        let input = mutator.next();
        let has_passed = catch_unwind(AssertUnwindSafe(|| parse(&input))).is_ok();
        assert!(has_passed, "case {case} of seed {seed}: \"{}\"", input.escape_ascii());
    }
}

/// As [`fuzz`], for a parser that is only ever given UTF-8.
pub fn fuzz_text(samples: &[impl AsRef<[u8]>], words: &[&str], mut parse: impl FnMut(&str)) {
    fuzz(samples, words, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

struct Mutator<'a> {
    dice: Pcg64,
    samples: &'a [&'a [u8]],
    words: &'a [&'a str],
}

impl<'a> Mutator<'a> {
    /// Mostly one or two changes, so that an input gets past the first checks.
    fn next(&mut self) -> Vec<u8> {
        let mut input = self.sample().to_vec();
        loop {
            self.change(&mut input);
            if self.dice.random_bool(0.5) {
                return input;
            }
        }
    }

    fn sample(&mut self) -> &'a [u8] {
        self.samples.choose(&mut self.dice).expect("there are samples")
    }

    fn change(&mut self, input: &mut Vec<u8>) {
        let donor = self.sample();
        let (part, new) = match self.dice.random_range(0..11) {
            0 => (self.stretch(input, 1), vec![self.dice.random()]),
            1 => (self.stretch(input, 8), vec![*[0, 0x7F, 0x80, 0xFF].choose(&mut self.dice).unwrap(); 4]),
            2 => (self.stretch(input, 12), Vec::new()),
            3 => (self.stretch(input, 0).start..input.len(), Vec::new()),
            4 => (self.stretch(input, 2), self.word()),
            5 => (self.run(input, u8::is_ascii_alphanumeric), self.word()),
            6 | 7 => (self.run(input, u8::is_ascii_digit), self.awkward()),
            8 => (
                self.run(input, |&byte| byte != b'\n'),
                donor[self.run(donor, |&byte| byte != b'\n')].to_vec(),
            ),
            9 => {
                (self.run(input, u8::is_ascii_graphic), donor[self.run(donor, u8::is_ascii_graphic)].to_vec())
            }
            _ => {
                let part = self.stretch(input, 6);
                let times = *[2, 3, 300].choose(&mut self.dice).unwrap();
                (part.clone(), input[part].repeat(times))
            }
        };
        input.splice(part, new);
    }

    fn stretch(&mut self, of: &[u8], longest: usize) -> std::ops::Range<usize> {
        let start = self.dice.random_range(0..=of.len());
        start..of.len().min(start + self.dice.random_range(0..=longest))
    }

    /// A longest stretch of bytes of one kind: a number, a word or a line.
    fn run(&mut self, of: &[u8], is_kind: impl Fn(&u8) -> bool) -> std::ops::Range<usize> {
        let from = self.stretch(of, 0).start;
        let within = of[from..].iter().position(&is_kind).map_or(from, |offset| from + offset);
        let start = within - of[..within].iter().rev().take_while(|byte| is_kind(byte)).count();
        start..within + of[within..].iter().take_while(|byte| is_kind(byte)).count()
    }

    fn word(&mut self) -> Vec<u8> {
        match self.words.choose(&mut self.dice).filter(|_| self.dice.random_bool(0.8)) {
            Some(word) => word.as_bytes().to_vec(),
            None => self.awkward(),
        }
    }

    fn awkward(&mut self) -> Vec<u8> {
        AWKWARD.choose(&mut self.dice).unwrap().as_bytes().to_vec()
    }
}
