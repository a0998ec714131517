# A lab of six hosts in three domains, with delay between the domains. See docs/installing.md.

# Each domain has sixteen addresses from its first, and is so many milliseconds (round trip) from the others.
DOMAINS = {
  "us" => { first: 16, round_trips: { "eu" => 70, "ap" => 150 } },
  "eu" => { first: 32, round_trips: { "us" => 70, "ap" => 200 } },
  "ap" => { first: 48, round_trips: { "us" => 150, "eu" => 200 } },
}.freeze

address = ->(domain, index) { "192.168.56.#{DOMAINS[domain][:first] + index}" }
peers = DOMAINS.keys.map { |domain| "#{address.call(domain, 1)}:7421" }.join(",")

Vagrant.configure("2") do |config|
  config.vm.box = "bento/debian-12"
  config.vm.provider("virtualbox") { |machine| machine.memory = 1024 }

  DOMAINS.keys.product([1, 2]) do |domain, index|
    name = "#{domain}#{index}"
    ip = address.call(domain, index)
    delays = DOMAINS[domain][:round_trips].map { |other, ms| "#{address.call(other, 0)}/28=#{ms / 2}ms" }

    config.vm.define name do |host|
      host.vm.hostname = name
      host.vm.network "private_network", ip: ip
      host.vm.network "forwarded_port", guest: 7420, host: 7420, host_ip: "127.0.0.1" if name == "us1"
      host.vm.provision "shell", run: "always", path: "deploy/vagrant/delay.sh", args: [ip, *delays]
      host.vm.provision "shell", inline: <<~SHELL
        /vagrant/deploy/provision.sh /vagrant/dist/lab/*_"$(dpkg --print-architecture)".deb /vagrant/dist/lab/cluster.key \
          --domain #{domain} --advertise #{ip}:7421 --api 0.0.0.0:7420 --join #{peers} --expect 3
      SHELL
    end
  end

  config.trigger.before :up, :provision do |trigger|
    trigger.only_on = "us1"
    trigger.run = { path: "deploy/vagrant/prepare.sh" }
  end
end
