//! Users and groups, from the guest's own files: a static program cannot use NSS.

use std::{fs, io};

use crate::root;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    /// `gid`, then the groups that list the user.
    pub groups: Vec<u32>,
    pub home: String,
}

impl User {
    /// Finds `user` or `user:group`, each a name or a number. The files are read afresh, because
    /// a `setup` command may have added to them.
    pub fn look_up(wanted: &str) -> io::Result<Self> {
        let [passwd, group] = ["/etc/passwd", "/etc/group"]
            .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned());
        Self::find(wanted, &passwd, &group, root::is_image()).map_err(io::Error::other)
    }

    /// In an image, Docker's rules hold: a number with no entry has group 0, and a user with a
    /// group has no others.
    fn find(wanted: &str, passwd: &str, group: &str, in_image: bool) -> Result<Self, String> {
        let (user_name, group_name) = wanted.split_once(':').unwrap_or((wanted, ""));
        let mut user = Self::listed(user_name, passwd)
            .or_else(|| Self::unlisted(user_name, in_image))
            .ok_or_else(|| format!("there is no user {user_name} in /etc/passwd"))?;
        if !group_name.is_empty() {
            let listed = entries(group).find(|[name, ..]: &[&str; 4]| *name == group_name);
            user.gid = id(listed.map_or(group_name, |[_, _, gid, _]| gid))
                .ok_or_else(|| format!("there is no group {group_name} in /etc/group"))?;
        }
        let others = entries(group)
            .filter(|_| !in_image || group_name.is_empty())
            .filter(|[_, _, _, members]| members.split(',').any(|member| member == user.name))
            .filter_map(|[_, _, gid, _]| id(gid).filter(|&gid| gid != user.gid));
        user.groups = [user.gid].into_iter().chain(others).collect();
        Ok(user)
    }

    fn listed(wanted: &str, passwd: &str) -> Option<Self> {
        let [name, _, uid, gid, _, home] =
            entries::<6>(passwd).find(|[name, _, uid, ..]| *name == wanted || *uid == wanted)?;
        Some(Self {
            name: name.to_owned(),
            uid: id(uid)?,
            gid: id(gid)?,
            groups: Vec::new(),
            home: home.to_owned(),
        })
    }

    fn unlisted(number: &str, in_image: bool) -> Option<Self> {
        let uid = id(number)?;
        Some(Self {
            name: number.to_owned(),
            uid,
            gid: if in_image { 0 } else { uid },
            groups: Vec::new(),
            home: "/".to_owned(),
        })
    }
}

/// To the kernel, the highest number means "leave it as it is".
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

/// The first `N` fields of each line that has so many.
fn entries<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table.lines().filter_map(|line| {
        let fields: Vec<_> = line.split(':').take(N).collect();
        fields.try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str =
        "root:x:0:0:root:/root:/bin/sh\n\nbroken\nweb:x:33:34::/var/www:/bin/false";
    const GROUP: &str = "root:x:0:\nweb:x:34:web\nssl:x:101:db,web\nwebsite:x:102:webmaster\n";

    fn find(wanted: &str) -> Result<User, String> {
        User::find(wanted, PASSWD, GROUP, false)
    }

    #[test]
    fn a_user_is_found_by_name_or_number() {
        let web = User {
            name: "web".to_owned(),
            uid: 33,
            gid: 34,
            groups: vec![34, 101],
            home: "/var/www".to_owned(),
        };
        assert_eq!(find("web"), Ok(web.clone()));
        assert_eq!(find("33"), Ok(web));
    }

    #[test]
    fn a_group_replaces_the_primary_one() {
        assert_eq!(find("web:ssl").unwrap().groups, [101, 34]);
        assert_eq!(find("web:7").unwrap().gid, 7);
    }

    #[test]
    fn a_number_needs_no_entry() {
        let user = find("4000").unwrap();
        assert_eq!((user.uid, user.gid, &*user.home), (4000, 4000, "/"));
    }

    #[test]
    fn unknown_names_are_named() {
        assert!(find("db").unwrap_err().contains("no user db"));
        assert!(find("web:db").unwrap_err().contains("no group db"));
        assert!(find("4294967295").is_err());
    }
}
