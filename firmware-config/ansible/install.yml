# Installs or upgrades the appliances from an offline kit, one at a time, and stops at the first
# one whose check fails:
#   ansible-playbook -i inventory.yml install.yml -e kit=$PWD/edge-inspect-kit.tar
- name: Install Edge Inspect
  hosts: boxes
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Create a temporary directory
      ansible.builtin.tempfile: { state: directory, path: /var/tmp }
      register: temp_directory
      changed_when: false

    - name: Install from the kit
      block:
        - name: Unpack the kit
          ansible.builtin.unarchive: { src: "{{ kit }}", dest: "{{ temp_directory.path }}" }
          changed_when: false

        - name: Copy the site config
          ansible.builtin.copy: { src: "{{ site }}", dest: "{{ temp_directory.path }}/site.toml", mode: "600" }
          when: site is defined
          changed_when: false

        - name: Run the installer
          ansible.builtin.command:
            argv: "{{ [installer] + options + (config if site is defined else []) }}"
            stdin: ""
          vars:
            installer: "{{ temp_directory.path }}/edge-inspect-kit/firmware-config/install.sh"
            options: "{{ install_options | default([]) }}"
            config: [--config, "{{ temp_directory.path }}/site.toml"]
          register: installer_result
          changed_when: "'Nothing has changed.' not in installer_result.stdout_lines"
      always:
        - name: Remove the temporary directory
          ansible.builtin.file: { path: "{{ temp_directory.path }}", state: absent }
          changed_when: false
