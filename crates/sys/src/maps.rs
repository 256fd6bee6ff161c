//! The lines of `/proc/PID/maps`.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const DELETED: &[u8] = b" (deleted)";

#[derive(Debug, PartialEq, Eq)]
pub struct MappedFile<'a> {
    pub addresses: Range<usize>,
    /// As in `r-xp`.
    pub permissions: &'a str,
    pub offset: u64,
    pub inode: u64,
    pub path: &'a Path,
    pub is_deleted: bool,
}

/// The mappings that have a file, in the order of their addresses.
pub fn files(maps: &[u8]) -> impl Iterator<Item = MappedFile<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(parse)
}

fn parse(line: &[u8]) -> Option<MappedFile<'_>> {
    let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    Some(MappedFile {
        addresses: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        permissions: fields.next()?,
        offset: u64::from_str_radix(fields.next()?, 16).ok()?,
        inode: fields.nth(1)?.parse().ok()?,
        path: Path::new(OsStr::from_bytes(path.strip_suffix(DELETED).unwrap_or(path))),
        is_deleted: path.ends_with(DELETED),
    })
}

#[test]
fn a_path_may_hold_anything() {
    let maps =
        b"10-20 rw-p 00000000 00:00 0    [heap]\n7f00-7fa0 rw-s 00001000 08:01 42    /a b-\xff (deleted)\n";
    let path = Path::new(OsStr::from_bytes(b"/a b-\xff"));
    let (addresses, permissions) = (0x7f00..0x7fa0, "rw-s");
    let expected = MappedFile { addresses, permissions, offset: 0x1000, inode: 42, path, is_deleted: true };
    assert_eq!(files(maps).collect::<Vec<_>>(), [expected]);
}
