//! Who may read the files that stagerun makes.
//!
//! A file's *peers* are the file that it replaces and those whose records it repeats. It takes its group and its access
//! control list (ACL) from one of them, and lets in nobody whom any of them keeps out. All of that is settled before
//! the file has its first byte. Where it cannot be done exactly, the file is made less readable, never more.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown};
use std::path::{Path, PathBuf};

const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const READ: u32 = 0o444;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Access {
    mode: u32,
    group: u32,
    /// The ACL as the kernel stores it. With an ACL, the mode's group bits are the most that any of its entries grants.
    acl: Option<Vec<u8>>,
}

impl Access {
    /// Reads a file's access. Returns `None` for anything but a regular file.
    fn of(path: &Path) -> Option<Access> {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Access { mode: metadata.mode() & 0o777, group: metadata.gid(), acl: acl::read(path) })
    }

    /// Reads a file's access, unless everybody can read the file.
    pub fn of_private(path: &Path) -> Option<Access> {
        Access::of(path).filter(Access::is_private)
    }

    fn is_private(&self) -> bool {
        self.public_mode() & READ & OTHERS == 0
    }

    /// Returns the widest access that is within all of `peers`. The group is that of the first peer that is not public.
    fn within(peers: &[Access]) -> Option<Access> {
        let model = peers.iter().find(|peer| peer.is_private()).or(peers.first())?;
        Some(Access { mode: peers.iter().fold(model.mode, |mode, peer| mode & model.limit(peer)), ..model.clone() })
    }

    /// Returns the mode bits that a file with this group and ACL may have, if it is to be within `peer`.
    fn limit(&self, peer: &Access) -> u32 {
        if self.group == peer.group && self.acl == peer.acl { OWNER | peer.mode } else { peer.public_mode() }
    }

    /// Returns the owner's bits, and for the two other classes only what every user is granted.
    fn public_mode(&self) -> u32 {
        // An entry of an ACL may keep out one user whom the mode lets in.
        let granted = if self.acl.is_some() { 0 } else { (self.mode >> 3) & self.mode & OTHERS };
        OWNER | granted << 3 | granted
    }

    /// Returns whether the file now has exactly this access. If its group or ACL cannot be set, it has less.
    fn apply(&self, file: &File) -> io::Result<bool> {
        let has_group = file.metadata()?.gid() == self.group || fchown(file, None, Some(self.group)).is_ok();
        let is_exact = has_group && acl::write(file, self.acl.as_deref()).is_ok();
        let mode = if is_exact { self.mode } else { self.mode & self.public_mode() };
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(mode == self.mode)
    }
}

fn access_of(paths: &[PathBuf]) -> Vec<Access> {
    paths.iter().filter_map(|path| Access::of(path)).collect()
}

/// Makes the file `staged`, which is to be renamed to `target`. Peers that do not exist set no limit.
pub fn create(staged: &Path, target: &Path, peers: &[PathBuf]) -> io::Result<File> {
    let file = File::create_new(staged)?;
    let Some(mut wanted) = Access::within(&access_of(peers)) else { return Ok(file) };
    let Some(usual) = Access::of(staged) else { return Ok(file) };
    wanted.mode = match Access::of(target) {
        Some(replaced) => replaced.mode & (OWNER | wanted.mode),
        None => usual.mode & (OWNER | wanted.mode),
    };
    if wanted == usual {
        return Ok(file);
    }
    // Somebody may have opened the empty file already, and could read on whatever its mode became.
    fs::remove_file(staged)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(staged)?;
    if !wanted.apply(&file)? {
        tracing::warn!(
            "{} cannot be given the group {} and the permissions that go with it, so fewer users can read it; \
             run stagerun as a member of that group",
            target.display(),
            wanted.group
        );
    }
    Ok(file)
}

/// Takes from an existing file whatever access one of its peers does not give.
pub fn restrict(path: &Path, peers: &[PathBuf]) -> io::Result<()> {
    let Some(current) = Access::of(path) else { return Ok(()) };
    let mut peers = access_of(peers);
    if peers.iter().all(|peer| current.mode & !current.limit(peer) == 0) {
        return Ok(());
    }
    peers.push(current.clone());
    let Some(mut wanted) = Access::within(&peers) else { return Ok(()) };
    wanted.mode = current.mode & (OWNER | wanted.mode);
    wanted.apply(&File::open(path)?).map(drop)
}

/// Returns the first of `paths` for each access that they have, which as peers set the same limit as all of them.
pub fn distinct<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let mut seen = ahash::AHashSet::new();
    paths.filter(|path| Access::of(path).is_some_and(|access| seen.insert(access))).map(Path::to_owned).collect()
}

/// Gives the file at `path` the access of `model`, and returns whether it has exactly that.
pub fn copy(model: &Path, path: &Path) -> io::Result<bool> {
    let wanted = Access::of(model).ok_or(io::ErrorKind::NotFound)?;
    if Access::of(path).as_ref() != Some(&wanted) {
        let file = File::open(path)?;
        wanted.apply(&file).and_then(|_| file.sync_all())?;
    }
    Ok(Access::of(path) == Some(wanted))
}

/// Lets those look into a private folder who can read all of `peers`. It then guards its files, whatever their own access.
pub fn share_folder(folder: &Path, peers: &[PathBuf]) -> io::Result<()> {
    let folder = File::open(folder)?;
    let public = Access { mode: READ, group: folder.metadata()?.gid(), acl: None };
    let limit = Access::within(&access_of(peers)).filter(Access::is_private).unwrap_or(public);
    let readers = READ & if limit.acl.is_some() { limit.public_mode() } else { limit.mode };
    Access { mode: OWNER | readers | readers >> 2, group: limit.group, acl: None }.apply(&folder).map(drop)
}

/// Makes a folder for `file` to move to, unless it exists. It is no more open than that file or the folder above.
pub fn create_folder(folder: &Path, file: &Path) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
        made => made?,
    }
    let Some(access) = Access::of(file) else { return Ok(()) };
    let usual = fs::metadata(folder)?;
    let has_group = usual.gid() == access.group || chown(folder, None, Some(access.group)).is_ok();
    let allowed = if has_group { access.mode } else { access.public_mode() };
    let searchable = allowed | (allowed & READ) >> 2;
    let denied = (GROUP | OTHERS) & !(searchable & fs::metadata(folder.join(".."))?.mode());
    if usual.mode() & denied == 0 {
        return Ok(());
    }
    fs::set_permissions(folder, Permissions::from_mode(usual.mode() & !denied))
}

#[cfg(target_os = "linux")]
mod acl {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
    use rustix::io::Errno;

    const ATTRIBUTE: &str = "system.posix_acl_access";
    /// The kernel's limit for any attribute.
    const MAX_BYTES: usize = 64 << 10;

    pub fn read(path: &Path) -> Option<Vec<u8>> {
        let mut bytes = vec![0; MAX_BYTES];
        let length = getxattr(path, ATTRIBUTE, &mut bytes[..]).ok()?;
        Some(bytes[..length].to_vec())
    }

    /// With `None`, removes the ACL that a new file may have inherited from its folder.
    pub fn write(file: &File, acl: Option<&[u8]>) -> io::Result<()> {
        match acl {
            Some(acl) => Ok(fsetxattr(file, ATTRIBUTE, acl, XattrFlags::empty())?),
            None => match fremovexattr(file, ATTRIBUTE) {
                Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
                Err(error) => Err(error.into()),
            },
        }
    }
}

/// Other systems have other kinds of ACL, which are left as the folder gives them.
#[cfg(not(target_os = "linux"))]
mod acl {
    pub fn read(_: &std::path::Path) -> Option<Vec<u8>> {
        None
    }

    pub fn write(_: &std::fs::File, _: Option<&[u8]>) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(peers: &[(u32, u32)]) -> (u32, u32) {
        let peers: Vec<Access> = peers.iter().map(|&(mode, group)| Access { mode, group, acl: None }).collect();
        Access::within(&peers).map(|access| (access.mode, access.group)).unwrap()
    }

    #[test]
    fn a_file_lets_in_only_those_whom_all_its_peers_let_in() {
        assert_eq!(within(&[(0o664, 1), (0o640, 1)]), (0o640, 1));
        assert_eq!(within(&[(0o644, 1), (0o640, 2)]), (0o640, 2));
        assert_eq!(within(&[(0o640, 1), (0o640, 2)]), (0o600, 1));
        assert_eq!(within(&[(0o644, 1), (0o604, 2)]), (0o604, 2));
    }
}
