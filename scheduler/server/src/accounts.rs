//! The names of Unix accounts.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock, Mutex};

/// The account's name, or its number if it has none. The first look-up may ask a directory server.
pub async fn name_of(uid: u32) -> Arc<str> {
    static KNOWN: Mutex<BTreeMap<u32, Arc<str>>> = Mutex::new(BTreeMap::new());
    if let Some(name) = KNOWN.lock().unwrap().get(&uid) {
        return name.clone();
    }
    let found = tokio::task::spawn_blocking(move || look_up(uid)).await.ok().flatten();
    KNOWN.lock().unwrap().entry(uid).or_insert(found.unwrap_or_else(|| uid.to_string()).into()).clone()
}

/// Of the account that this process runs as.
pub fn own_name() -> &'static Arc<str> {
    static NAME: LazyLock<Arc<str>> = LazyLock::new(|| {
        let uid = rustix::process::geteuid().as_raw();
        look_up(uid).unwrap_or_else(|| uid.to_string()).into()
    });
    &NAME
}

pub fn look_up(uid: u32) -> Option<String> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: the pointers are to live buffers of the stated size. On success `found` points to `entry`,
    // whose name is a C string in `strings`.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        Some(CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned())
    }
}
