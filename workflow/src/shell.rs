//! What a shell takes for a word and for a variable's name, and what it does at a login.

/// Whether a shell can have a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// As one word that is safe to paste into a shell.
pub fn quoted(word: &(impl ToString + ?Sized)) -> String {
    let word = word.to_string();
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.:".contains(c)) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// To go before a script's first command. A login shell's profile may set `PATH` afresh, as Debian's does.
pub const RESTORE_PATH: &str = "PATH=${ISOTACH_PATH:+$ISOTACH_PATH:}$PATH; ";

/// Whether these words start a shell of the Bourne family as a login shell.
pub fn is_login_shell(argv: &[String]) -> bool {
    let words = || argv.iter().flat_map(|word| word.split_whitespace());
    let is_shell =
        |word: &str| matches!(word.rsplit('/').next(), Some("bash" | "zsh" | "sh" | "dash" | "ksh"));
    let is_login = |word: &str| {
        word == "--login" || word.starts_with('-') && !word.starts_with("--") && word.contains('l')
    };
    words().skip_while(|word| !is_shell(word)).any(is_login)
}
